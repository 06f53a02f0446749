# Importing the server's own files: who may, and where a model's paths may lead.
use strict;
use warnings;

use File::Copy qw(copy);
use POSIX qw(mkfifo);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::RecursiveCopy;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->start;
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION tgraph;
	CREATE ROLE app;
	CREATE ROLE reader IN ROLE pg_read_server_files;
});

my $top = PostgreSQL::Test::Utils::tempdir . '/models';
PostgreSQL::Test::RecursiveCopy::copypath('test/fixtures/import', $top);

# The error, or else the size of the model's export.
sub import_as
{
	my ($role, $path) = @_;
	my (undef, $out, $error) = $node->psql('postgres',
		"SET ROLE $role; SELECT length(tgraph.export(tgraph.import_path('$path')))");
	return $error || $out;
}

my $size = import_as('reader', "$top/network.onnx");
like($size, qr/^\d+$/, 'a file is read with its data');
like(import_as('app', "$top/network.onnx"), qr/permission denied/, 'but not by anyone');
like(import_as('reader', "$top/saved_model/"), qr/^\d+$/, 'a SavedModel is a folder');
is( import_as('reader', "$top/saved_model/saved_model.pb"),
	import_as('reader', "$top/saved_model"),
	'or the file in it');
like(import_as('reader', $top), qr/more than one model/, 'a folder of models is refused');
like(import_as('reader', "$top/none.onnx"), qr/No such file/, 'and so is a missing file');

copy("$top/svc.onnx", $node->data_dir);
like(import_as('reader', 'svc.onnx'), qr/^\d+$/, 'a relative path starts at the data directory');

my $folder = "$top/linked";
mkdir $folder;
copy("$top/network.onnx", $folder);
like(import_as('reader', $folder), qr/"network.onnx.data", which is missing/, 'data is missed');

symlink("$top/network.onnx.data", "$folder/network.onnx.data");
like(import_as('reader', $folder), qr/leads out of the model's folder/, 'a link cannot leave');

unlink("$folder/network.onnx.data");
copy("$top/network.onnx.data", "$folder/real.data");
symlink('real.data', "$folder/network.onnx.data");
symlink($folder, "$top/alias");
is(import_as('reader', "$top/alias/network.onnx"), $size, 'links that stay inside are followed');

unlink("$folder/real.data");
mkfifo("$folder/real.data", 0600);
like(import_as('reader', $folder), qr/not a regular file/, 'a pipe is not waited for');

open(my $large, '>', "$top/large.onnx") or die $!;
truncate($large, 501 * 1024 * 1024);
close($large);
like(import_as('reader', "$top/large.onnx"), qr/limit is 500 MB/, 'the size is checked first');

done_testing();
