# The limits that take seconds or hundreds of megabytes to reach, just under and just over.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

$PostgreSQL::Test::Utils::timeout_default = 900;

my $node = PostgreSQL::Test::Cluster->new('limits');
$node->init;
$node->start;
$node->safe_psql('postgres', 'CREATE EXTENSION tgraph');

# Backends inherit the cap on their memory.
my ($postmaster) = split /\n/, slurp_file($node->data_dir . '/postmaster.pid');
system_or_bail('prlimit', '--pid', $postmaster, '--as=' . 6 * 2**30);

sub answer
{
	my ($query) = @_;
	my (undef, $out, $error) = $node->psql('postgres', slurp_file('test/fixtures/onnx.sql') . $query);
	return $out . $error;
}

like(
	answer('SELECT tgraph.import(pg_temp.chain(1000001)) IS NULL'),
	qr/ERROR:  model has more than \d+ nodes/,
	'a node too many');
is(answer('SELECT predict(tgraph.import(pg_temp.chain(1000000)), 3)'), '3', 'a million nodes');

# The longest text of a float64 has 24 characters and a comma.
my $longest = q{tgraph.fill('{%d}', -1.2345678901234568e-300, 'float64')};
like(answer(sprintf "SELECT $longest IS NULL", 40_000_000), qr/ERROR: .*too large/, 'too long to print');
is(answer(sprintf "SELECT t::text::tensor = t FROM $longest t", 39_999_000),
	't', 'the largest tensor reads back');

done_testing();
