# Models and attachments survive every form of dump, and pg_upgrade.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('old');
$node->init;
$node->start;
my $folder = PostgreSQL::Test::Utils::tempdir;

# The database's owner is no superuser, and one model belongs to another role.
$node->safe_psql(
	'postgres', q{
	CREATE ROLE boss LOGIN;
	CREATE ROLE scientist;
	CREATE ROLE app;
	CREATE DATABASE source OWNER boss;
});
$node->safe_psql(
	'source', q{
	SET ROLE boss;
	CREATE EXTENSION tgraph;
	GRANT CREATE ON SCHEMA tgraph_models TO scientist;
	CREATE FUNCTION net(seed int) RETURNS tgraph.model LANGUAGE sql RETURN tgraph.import(
		tgraph.export(tgraph.define('seed ' || seed || E'\ninput x: float32[n, 2]
			output y = dense(relu(dense(x, units = 500)), units = 1)')),
		'{"features": ["a", "b"]}');
	SELECT tgraph.save('m', net(1)), tgraph.save('m', net(2)), tgraph.save('m', net(3), false);
	SELECT tgraph.drop_model('m', 3);
	GRANT SELECT ON tgraph_models.m TO app;
	CREATE TABLE stores AS SELECT k, net(k) AS model FROM generate_series(4, 5) k;
	CREATE TABLE t (gone int, id int PRIMARY KEY, a int, b int, s float8, v int, shadow real);
	SELECT tgraph.attach('t', 's', 'm', '{"version_column": "v"}');
	SELECT tgraph.attach('t', 'shadow', 'm@1', '{"mode": "statement", "features": ["b", "a"]}');
	ALTER TABLE t DROP gone;
	ALTER TABLE t RENAME a TO "A a";
	INSERT INTO t SELECT g, g, -g FROM generate_series(1, 5) g;
	CREATE TABLE p (a int, b int, s float8) PARTITION BY LIST (a);
	CREATE TABLE p1 PARTITION OF p DEFAULT;
	SELECT tgraph.attach('p', 's', 'm');
	CREATE MATERIALIZED VIEW scores AS SELECT id, predict('m', "A a", b) FROM t;
	SET ROLE scientist;
	SELECT tgraph.save('theirs', net(6));
});

my $state = q{
	BEGIN;
	SELECT name, version, live, hash, created_at, created_by FROM tgraph.models ORDER BY 1, 2;
	SELECT * FROM tgraph.attachments ORDER BY rel::text, col;
	SELECT nspowner::regrole FROM pg_namespace WHERE nspname = 'tgraph_models';
	SELECT k, predict(model, 1, 2), predict('theirs', k, k) FROM stores ORDER BY 1;
	INSERT INTO t VALUES (6, 1, 2);
	INSERT INTO p1 VALUES (1, 2) RETURNING s;
	SELECT * FROM t LEFT JOIN scores USING (id) ORDER BY 1;
	SELECT tgraph.save('m', tgraph.load('m'));
	SET ROLE app;
	SELECT name, predict(name, 3, 4) FROM tgraph.models WHERE live;
	ROLLBACK;
};
my $expected = $node->safe_psql('source', $state);
like($expected, qr/^6\|1\|2\|[-\d.e]+\|2\|[-\d.e]+\|$/m, 'the source scores new rows');

my $copies = 0;

sub check_dump
{
	my ($title, $user, $format, @restore) = @_;
	my $target = 'copy' . ++$copies;
	my $dump = "$folder/$target";
	my @from = ('--dbname', $node->connstr('source') . $user);
	my @to = ('--dbname', $node->connstr($target) . $user);

	$node->safe_psql('postgres', "CREATE DATABASE $target OWNER boss");
	system_or_bail('pg_dump', '--no-sync', @from, @$format, '--file', $dump);
	system_or_bail(@$_, @to, $_->[0] eq 'psql' ? '--file' : (), $dump) for @restore;
	is($node->safe_psql($target, $state), $expected, $title);
}

my @psql = ('psql', '--no-psqlrc', '--quiet', '--set=ON_ERROR_STOP=1');
my @restore = ('pg_restore', '--exit-on-error');
check_dump('plain', '', ['--format=plain'], [@psql]);
check_dump('custom, restored in parallel and then again with --clean',
	'', ['--format=custom'], [ @restore, '--jobs=4' ], [ @restore, '--clean' ]);
check_dump('as the database\'s owner, in parallel',
	' user=boss', [ '--format=directory', '--jobs=2' ], [ @restore, '--jobs=4', '--no-owner' ]);

is( $node->safe_psql(
		'source', qq{
	CREATE TEMP TABLE again (LIKE stores);
	COPY stores TO '$folder/binary' (FORMAT binary);
	COPY again FROM '$folder/binary' (FORMAT binary);
	SELECT count(*) FROM stores s JOIN again a ON s.model::text = a.model::text;}),
	2,
	'binary COPY');

$node->safe_psql('postgres', "DROP DATABASE copy$_") for 1 .. $copies;
$node->stop;
my $new = PostgreSQL::Test::Cluster->new('new');
$new->init;
my ($programs) = grep { -x "$_/postgres" } split /:/, $ENV{PATH};
chdir $folder;
command_ok(
	[
		'pg_upgrade', '--no-sync',
		'--old-bindir' => $programs,
		'--new-bindir' => $programs,
		'--old-datadir' => $node->data_dir,
		'--new-datadir' => $new->data_dir,
		'--socketdir' => $new->host,
		'--old-port' => $node->port,
		'--new-port' => $new->port,
	],
	'pg_upgrade runs');
$new->start;
is($new->safe_psql('source', $state), $expected, 'pg_upgrade');

done_testing();
