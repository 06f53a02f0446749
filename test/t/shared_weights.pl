# Connections share one copy of a large model, which is bounded and never left behind.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('sharing');
$node->init;
$node->append_conf('postgresql.conf', 'restart_after_crash = on');
$node->start;

# 9 MB of weights. Every sum is exact, so the answer for a row of x is 1500 * 1500 * x.
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION tgraph;
	SELECT tgraph.save('large', tgraph.define($$
		input x: float32[n, 1500]
		param w: float32[1500, 1500] = ones
		output y = reduce_sum(x @ w)
	$$));
	CREATE ROLE stranger;
	CREATE TABLE t AS SELECT array_fill(1::real, '{1500}') AS x FROM generate_series(1, 200);
});
my $score = q{SELECT predict('large', array_fill(1, '{1500}'))};
my $answer = 1500 * 1500;
my $files = q{FROM pg_ls_tmpdir() WHERE name LIKE '%tgraph%'};

sub files { return $node->safe_psql('postgres', "SELECT name, size $files ORDER BY 1"); }
sub become_empty { return $node->poll_query_until('postgres', "SELECT count(*) = 0 $files"); }

my $first = $node->background_psql('postgres');
is($first->query_safe($score), $answer, 'the first connection scores');
my $published = files();
is($node->safe_psql('postgres', "SELECT count(*) $files"), 2, 'raw and packed weights are shared');

is( $node->safe_psql(
		'postgres', qq{
	BEGIN;
	$score;
	SELECT shared_bytes > 17e6, bytes - shared_bytes < 1e6 FROM tgraph.sessions;
	SELECT pg_stat_get_xact_blocks_fetched(reltoastrelid) < 10
	FROM pg_class WHERE oid = 'tgraph_models.large'::regclass;
	COMMIT;}),
	"$answer\nt|t\nt",
	'another connection neither copies nor reads the weights');
is( $node->safe_psql(
		'postgres', q{
	SET parallel_setup_cost = 0;
	SET min_parallel_table_scan_size = 0;
	SET parallel_leader_participation = off;
	SELECT sum(predict('large', x)) FROM t;}),
	200 * $answer,
	'workers score');
is(files(), $published, 'they add nothing and remove nothing');

my (undef, undef, $error) = $node->psql('postgres', "SET ROLE stranger; $score");
like($error, qr/permission denied for model/, 'sharing grants nothing');
is($node->safe_psql('postgres', "SET tgraph.kernels = generic; $score"),
	$answer, 'other kernels pack their own');

$first->query_safe('SET tgraph.cache_size = 0');
ok(become_empty(), 'eviction by the last user frees them');
$first->query_safe("RESET tgraph.cache_size; $score");
$first->quit;
ok(become_empty(), 'so does its exit');

for my $case ([ '0', 0 ], [ '1MB', 0 ], [ '12MB', 1 ])
{
	my ($size, $count) = @$case;
	is( $node->safe_psql(
			'postgres', "SET tgraph.shared_size = '$size'; $score; SELECT count(*) $files"),
		"$answer\n$count",
		"what does not fit in $size stays private");
	become_empty() or die 'files are left';
}

$node->pgbench(
	'--no-vacuum --connect --client=4 --transactions=4',
	0, [qr{processed: 16/16}], [qr{^$}],
	'connections race to publish and to free',
	{ race => "SELECT 1 / (($score) = $answer)::int;" });
ok(become_empty(), 'the race leaves nothing');

my $victim = $node->background_psql('postgres', on_error_stop => 0);
$victim->query_safe($score);
my $log_start = -s $node->logfile;
kill 'KILL', $victim->query_safe('SELECT pg_backend_pid()');
$node->wait_for_log(qr/ready to accept connections/, $log_start);
$victim->{run}->kill_kill;
is(files(), '', 'a crash leaves nothing');
is($node->safe_psql('postgres', $score), $answer, 'the model scores after it');

done_testing();
