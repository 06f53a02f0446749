# Models and triggers under concurrent load, a cancel and a crash.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('faults');
$node->init;
$node->append_conf('postgresql.conf', "restart_after_crash = on\nlog_statement = none");
$node->start;

sub sql { return $node->safe_psql('postgres', shift); }

# Version k of the model adds k, so each score says which version made it.
sql(q{
	CREATE EXTENSION tgraph;
	CREATE FUNCTION plus(k int) RETURNS tgraph.model LANGUAGE sql RETURN tgraph.define(format(
		E'input x: float32[n, 1]\nparam w: float32[1, 1000] = ones\noutput y = reduce_max(x @ w) + %s',
		k));
	CREATE PROCEDURE release() LANGUAGE plpgsql AS $$
	DECLARE
		next int;
	BEGIN
		PERFORM pg_advisory_xact_lock(1);
		SELECT max(version) + 1 INTO next FROM tgraph_models.m;
		ASSERT tgraph.save('m', plus(next), next % 2 = 0) = next;
		PERFORM tgraph.deploy('m', greatest(next - next % 3, 1));
		PERFORM tgraph.drop_model('m', version) FROM tgraph.models WHERE version < next - 3;
	END $$;
	SELECT tgraph.save('m', plus(1));
	CREATE TABLE t (id serial PRIMARY KEY, x int, s float8, v int, batch float8, batch_v int);
	SELECT tgraph.attach('t', 's', 'm', '{"version_column": "v"}');
	SELECT tgraph.attach('t', 'batch', 'm', '{"version_column": "batch_v", "mode": "statement"}');
});

# A false condition is a division by zero, which pgbench reports.
$node->pgbench(
	'--no-vacuum --client=4 --transactions=150 --random-seed=1',
	0, [qr{processed: 600/600}], [qr{^(pgbench: setting random seed to 1)?\s*$}],
	'clients score and write while versions come and go',
	{
		'1_release' => 'CALL release();',
		'2_score' => q{
			SELECT 1 / (array_agg(DISTINCT predict('m', g) - g)
				= ARRAY(SELECT version::float8 FROM tgraph.models WHERE live))::int
			FROM generate_series(1, 100) g;},
		'3_write' => q{
			WITH written AS (INSERT INTO t (x) SELECT generate_series(1, 20) RETURNING v)
			SELECT 1 / (count(DISTINCT v) = 1)::int FROM written;},
	});
is(sql('SELECT count(*) FROM tgraph.models WHERE live'), 1, 'one version is live');
is(sql('SELECT count(*) > 1000, bool_and((s, batch, batch_v) IS NOT DISTINCT FROM (x + v, x + v, v)) FROM t'),
	't|t', 'every row has the score of the version that it names');

sub start_rescore
{
	my ($table, $options) = @_;
	my $session = $node->background_psql('postgres', on_error_stop => 0);
	my $pid = $session->query_safe('SELECT pg_backend_pid()');

	$session->query_until(qr/started/,
		"\\echo started\nCALL tgraph.rescore('$table', 's', '$options');\n");
	return ($session, $pid);
}

# With no key and no version column, writers keep moving rows that rescore has yet to reach.
sql(q{
	SELECT tgraph.save('n', plus(7));
	CREATE TABLE busy AS
		SELECT g AS id, g AS x, 0 AS hits, NULL::float8 AS s FROM generate_series(1, 2000) g;
	CREATE INDEX ON busy (id);
	SELECT tgraph.attach('busy', 's', 'n');
});
my ($busy) = start_rescore('busy', '{"chunk_size": 50, "pause": 0.005}');
$node->pgbench(
	'--no-vacuum --client=2 --transactions=500 --rate=2000',
	0, [qr{processed: 1000/1000}], [qr{^$}],
	'clients write beside rescore',
	{
		move => q{\set id random(1, 2000)
			UPDATE busy SET hits = hits + 1, x = x + (:id % 5 = 0)::int WHERE id = :id;}
	});
$busy->query('SELECT 1');
$busy->quit;
is(sql('SELECT sum(hits), count(*) FILTER (WHERE s = x + 7) FROM busy'),
	'1000|2000', 'no write is lost and no row is missed');

sql(q{
	CREATE TABLE old AS SELECT g AS x, NULL::float8 AS s, NULL::int AS v FROM generate_series(1, 500) g;
	SELECT tgraph.attach('old', 's', 'n', '{"version_column": "v"}');
});
my $slowly = '{"chunk_size": 100, "pause": "1 hour"}';
my ($cancelled, $pid) = start_rescore('old', $slowly);
$node->poll_query_until('postgres',
	"SELECT wait_event = 'PgSleep' FROM pg_stat_activity WHERE pid = $pid") or die 'no pause';
is(sql("SELECT count(*) FROM pg_locks WHERE pid = $pid AND locktype <> 'virtualxid'"),
	0, 'rescore holds no lock between chunks');
sql("SELECT pg_cancel_backend($pid)");
$cancelled->query('SELECT 1');
is(sql('SELECT count(s), (SELECT count(*) FROM pg_ls_tmpdir()) FROM old'),
	'100|0', 'a cancel keeps what is committed, and leaves no file');
$cancelled->quit;

# A crash during a rescore, a save, a first save and a training.
my $saver = $node->background_psql('postgres', on_error_stop => 0);
$saver->query_safe(q{BEGIN; SELECT tgraph.save('n', plus(8)), tgraph.save('first', plus(8))});
$saver->query_until(
	qr/started/, q{\echo started
	SELECT tgraph.save('n', train(r, 'y', '{"trees": 100000}'))
	FROM (SELECT g AS x, sin(g) AS y FROM generate_series(1, 50000) g) r;
});
(my $killed, $pid) = start_rescore('old', $slowly);
$node->poll_query_until('postgres', 'SELECT count(s) = 200 FROM old') or die 'no second chunk';
my $log_start = -s $node->logfile;
kill 'KILL', $pid;
$node->wait_for_log(qr/ready to accept connections/, $log_start);
$_->{run}->kill_kill for $saver, $killed;

is(sql(q{SELECT name, version, live, predict(name, 0) FROM tgraph.models WHERE name <> 'm'}),
	'n|1|t|7', 'a crash keeps just the committed versions');
is( sql(q{
	CALL tgraph.rescore('old', 's');
	SELECT sum(rows), (SELECT count(*) FROM old WHERE s = x + 7) FROM tgraph.sessions;}),
	'300|500',
	'rescore picks up after it');

done_testing();
