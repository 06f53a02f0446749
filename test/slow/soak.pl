# One connection's memory stays flat while 200 models cycle through its cache, among errors, cancels
# and triggers. SOAK_SECONDS is the length, ten minutes by default. It reads /proc.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $seconds = $ENV{SOAK_SECONDS} // 600;
$PostgreSQL::Test::Utils::timeout_default += $seconds;

my $node = PostgreSQL::Test::Cluster->new('soak');
$node->init;
$node->append_conf('postgresql.conf',
	"log_statement = none\nlog_min_messages = fatal\ntgraph.cache_size = 4MB");
$node->start;

# Model k adds k. The first two are large enough to be shared.
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION tgraph;
	SELECT count(tgraph.save('m' || k, tgraph.define(format(E'input x: float32[n, 1]
		param w: float32[1, %s] = ones\noutput y = reduce_max(x @ w) + %s',
		CASE WHEN k <= 2 THEN 2200000 ELSE k * 50 END, k))))
	FROM generate_series(1, 200) k;
	CREATE TABLE t (id int PRIMARY KEY, x int, s numeric, batch float8, v int);
	SELECT tgraph.attach('t', 's', 'm3', '{"version_column": "v"}');
	SELECT tgraph.attach('t', 'batch', 'm4', '{"mode": "statement"}');
});

my $round = q{
	SELECT count(*) FILTER (WHERE predict('m' || k, g) <> g + k)
	FROM generate_series(1, 200) k, generate_series(1, 2) g;
	SELECT predict(tgraph.load('m' || k)::text::tgraph.model, 0) FROM generate_series(3, 12) k \g /dev/null
	SELECT sum(1 / (predict('m5', g) - 2000)) FROM generate_series(1, 3000) g;
	SELECT predict('m6', 1, 2);
	SELECT predict('absent', 1);
	INSERT INTO t SELECT g, g FROM generate_series(1, 100) g;
	INSERT INTO t VALUES (1, 1);
	CALL tgraph.rescore('t', 'batch', '{"chunk_size": 30}');
	DELETE FROM t;
	SET statement_timeout = 5;
	SELECT sum(predict('m' || 1 + g % 200, g)) FROM generate_series(1, 10000) g;
	RESET statement_timeout;
};

my $session = $node->background_psql('postgres', on_error_stop => 0);
my $pid = $session->query_safe('SELECT pg_backend_pid()');
my $wrong = 0;

# Returns the kB in the connection's memory contexts and in its private pages, and its mapped files.
sub work_for
{
	my $end = time + shift;

	while (time < $end)
	{
		$wrong += $session->query($round) ne '0';
		$session->{stderr} = '';
	}
	return (
		scalar $session->query(
			q{SET tgraph.cache_size = 0;
			SELECT sum(total_bytes)::bigint / 1024 FROM pg_backend_memory_contexts;
			RESET tgraph.cache_size}),
		slurp_file("/proc/$pid/status") =~ /^RssAnon:\s*(\d+)/m,
		scalar(() = slurp_file("/proc/$pid/maps") =~ /pgsql_tmp/g));
}

my ($contexts, $pages) = work_for($seconds / 5);
my ($later_contexts, $later_pages, $mapped) = work_for($seconds * 4 / 5);
is($wrong, 0, 'every answer is right');
cmp_ok($later_contexts - $contexts, '<', 256, "contexts hold $contexts kB, then $later_contexts");

# malloc keeps a varying amount of what has been freed.
cmp_ok($later_pages - $pages, '<', 32768, "the process holds $pages kB, then $later_pages");
is($mapped, 0, 'no shared weights stay mapped');
$session->quit;

done_testing();
