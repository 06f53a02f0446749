# The largest model can be saved, dumped and restored, and a larger one is refused.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('large');
$node->init;
$node->append_conf('postgresql.conf', 'max_wal_size = 4GB');
$node->start;
my $folder = PostgreSQL::Test::Utils::tempdir;

# A row of the table is 1 kB, and the limit is 512,000 kB.
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION tgraph;
	CREATE FUNCTION wide(kilobytes int) RETURNS tgraph.model LANGUAGE sql RETURN tgraph.define(format(
		E'input i: int64[n]\nparam w: float32[%s, 256] = ones\noutput y = reduce_sum(gather(w, i))',
		kilobytes));
});
like(($node->psql('postgres', 'SELECT wide(512000) IS NULL'))[2],
	qr/model is too large/, 'just over the limit');
$node->safe_psql('postgres', q{SELECT tgraph.save('m', wide(511999))});

my $state = q{SELECT predict(name, 511998), size > 524e6, hash FROM tgraph.models};
my $expected = $node->safe_psql('postgres', $state);
like($expected, qr/^256\|t\|/, 'just under it');

$node->safe_psql('postgres', 'CREATE DATABASE copy');
system_or_bail('pg_dump', '--no-sync', '--format=custom', '--compress=0', '--file', "$folder/dump",
	'--dbname', $node->connstr('postgres'));
system_or_bail('pg_restore', '--exit-on-error', '--jobs=2', '--dbname', $node->connstr('copy'),
	"$folder/dump");
is($node->safe_psql('copy', $state), $expected, 'it survives a dump');

done_testing();
