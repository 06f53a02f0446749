# The recipes of docs/applications.md, through a PgBouncer of the test's own. Run by make clients.
use strict;
use warnings;

use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

my %recipe = slurp_file('docs/applications.md') =~ /^```(\w+)\n(.*?)^```/msg;
my $folder = PostgreSQL::Test::Utils::tempdir;

my $node = PostgreSQL::Test::Cluster->new('pooled');
$node->init;
$node->start;
$node->safe_psql('postgres', 'CREATE ROLE app LOGIN; CREATE DATABASE app OWNER app');

# JDBC has no Unix sockets, so the pool listens on the loopback address, behind a password.
my $port = PostgreSQL::Test::Cluster::get_free_port;
my $password = join '', map { int rand 10 } 1 .. 20;
my $server = sprintf 'host=%s port=%d dbname=app', $node->host, $node->port;
append_to_file("$folder/users", qq{"app" "$password"\n});
append_to_file("$folder/pgbouncer.ini", <<"END");
[databases]
pooled = $server pool_size=2
single = $server pool_size=1
whole = $server pool_mode=session
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $port
unix_socket_dir =
auth_type = scram-sha-256
auth_file = $folder/users
$recipe{ini}
END
$ENV{PATH} .= ':/usr/sbin';
my $pool = IPC::Run::start([ 'pgbouncer', "$folder/pgbouncer.ini" ]);
END { local $?; $pool->kill_kill if $pool; }

@ENV{qw(PGHOST PGPORT PGUSER PGPASSWORD PGDATABASE)} = ('127.0.0.1', $port, 'app', $password, 'pooled');
for (1 .. 10 * $PostgreSQL::Test::Utils::timeout_default)
{
	last if run_log(['pg_isready']);
	usleep 100_000;
}

# What a command prints, errors included.
sub output { return join '', run_command([@_]); }
sub sql { return output('psql', '-XqAt', '-d', shift, map { ('-c', $_) } @_); }

is(sql('pooled', 'CREATE EXTENSION tgraph'), '', 'the owner installs tgraph through the pool');

# Each recipe runs often enough for a prepared statement to reach its generic plan.
my $repeats = 8;
append_to_file("$folder/recipe.py", $recipe{python});
append_to_file("$folder/Recipe.java", <<"END");
import java.math.BigDecimal;
import java.nio.file.*;

class Recipe {
    public static void main(String[] arguments) throws Exception {
        var connection = java.sql.DriverManager.getConnection(arguments[0], "app", System.getenv("PGPASSWORD"));
        for (int i = 0; i < $repeats; i++) {
            $recipe{java}
        }
    }
}
END
for ([ 'pooled', 'None', 0 ], [ 'whole', 0, -1 ])
{
	my ($database, $python_threshold, $java_threshold) = @$_;
	is( output('/usr/bin/python3', '-c', <<"END"),
import psycopg, runpy
connection = psycopg.connect(dbname="$database", autocommit=True, prepare_threshold=$python_threshold)
for _ in range($repeats):
    runpy.run_path("$folder/recipe.py", {"connection": connection})
END
		join("\n", (qw(setosa versicolor versicolor setosa virginica)) x $repeats),
		"psycopg, $database");
	is( output(
			'java', '-cp', '/usr/share/java/postgresql.jar', "$folder/Recipe.java",
			"jdbc:postgresql://127.0.0.1:$port/$database?prepareThreshold=$java_threshold"),
		join("\n", ('setosa versicolor virginica') x $repeats),
		"JDBC, $database");
}

like(output('tgraph-push', 'pushed', 'test/demo/iris.onnx'), qr/^Saved pushed version 1\./, 'tgraph-push');
sql('single', q{SELECT predict_label('pushed', 5, 3, 1, 0)});
is(sql('single', 'SELECT count(*) FROM tgraph.sessions'), 1, 'a model stays loaded for the next client');

# Version k adds k. Six clients share two server connections while versions are saved.
sql('pooled', q{
	CREATE FUNCTION release() RETURNS int LANGUAGE sql AS $$
		SELECT pg_advisory_xact_lock(1);
		SELECT tgraph.save('m', tgraph.define(E'input x: float32[n, 1]\noutput y = x + ' || count(*) + 1))
		FROM tgraph.models WHERE name = 'm' $$;
	SELECT release()});
append_to_file("$folder/release.sql", 'SELECT release();');
append_to_file(
	"$folder/score.sql", q{
	\set x random(1, 100)
	SELECT 1 / (predict('m', :x::int) - :x = version)::int FROM tgraph.models WHERE name = 'm' AND live;});
command_like(
	[
		qw(pgbench --no-vacuum --protocol=extended --client=6 --transactions=50),
		"--file=$folder/release.sql\@1", "--file=$folder/score.sql\@9"
	],
	qr{processed: 300/300},
	'each score is of the live version');

is( sql('pooled',
		q{CREATE TABLE t AS SELECT g AS id, g AS x, NULL::float8 AS s FROM generate_series(1, 100) g},
		q{ALTER TABLE t ADD PRIMARY KEY (id)},
		q{DO $$ BEGIN PERFORM tgraph.attach('t', 's', 'm@1'); END $$},
		q{CALL tgraph.rescore('t', 's')},
		q{SELECT count(*) FROM t WHERE s = x + 1}),
	'100' . 'NOTICE:  rescored 100 rows with version 1',
	'rescore');

done_testing();
