# More than one server: a standby, a logical subscriber, and shards behind postgres_fdw.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = PostgreSQL::Test::Cluster->new('primary');
$primary->init(allows_streaming => 'logical');
$primary->start;
my $other = PostgreSQL::Test::Cluster->new('other');
$other->init;
$other->start;

# Version k adds k. With 2,200,000 weights a model is large enough to be shared.
$_->safe_psql(
	'postgres', q{
	CREATE EXTENSION tgraph;
	CREATE FUNCTION plus(k int, width int DEFAULT 1000) RETURNS tgraph.model LANGUAGE sql
		RETURN tgraph.define(format(E'input x: float32[n, 1]\nparam w: float32[1, %s] = ones
			output y = reduce_max(x @ w) + %s', width, k));
}) for $primary, $other;
$primary->safe_psql('postgres', q{SELECT tgraph.save('m', plus(1))});

# A hot standby.
$primary->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->append_conf('postgresql.conf', 'hot_standby_feedback = on');
$standby->start;

my $reader = $standby->background_psql('postgres');
my $ask = q{SELECT predict('m', 0)};
is($reader->query_safe("BEGIN ISOLATION LEVEL REPEATABLE READ; $ask"), 1, 'a standby scores');
$primary->safe_psql('postgres',
	q{SELECT tgraph.save('m', plus(2)), tgraph.save('large', plus(9, 2200000))});
$primary->wait_for_catchup($standby);
is($reader->query_safe($ask), 1, 'a snapshot there keeps its version');
is($reader->query_safe("COMMIT; $ask"), 2, 'the next follows the primary');
is( $standby->safe_psql(
		'postgres', q{
	SELECT predict('large', 0);
	SELECT shared_bytes > 0, (SELECT count(*) FROM tgraph.models) FROM tgraph.sessions;}),
	"9\nt|3",
	'it shares weights and lists models');
like(($standby->psql('postgres', q{SELECT tgraph.deploy('m', 1)}))[2],
	qr/during recovery/, 'it refuses to deploy');
$reader->quit;
$standby->stop;

# Logical replication.
my $source = $primary->connstr('postgres');
$primary->safe_psql(
	'postgres', q{
	SELECT tgraph.drop_model('large');
	CREATE PUBLICATION models FOR TABLES IN SCHEMA tgraph_models;
});
$other->safe_psql(
	'postgres', qq{
	SELECT tgraph.create_model('m'), tgraph.create_model('next');
	CREATE SUBSCRIPTION models CONNECTION '@{[ $source =~ s/'/''/gr ]}' PUBLICATION models;
});
$other->wait_for_subscription_sync($primary, 'models');
is($other->safe_psql('postgres', $ask), 2, 'a subscriber gets the models');

$primary->safe_psql(
	'postgres', q{
	SELECT tgraph.save('m', plus(3)), tgraph.deploy('m', 1), tgraph.drop_model('m', 3);
	SELECT tgraph.save('m', plus(4), false), tgraph.drop_model('m', 2);
	SELECT tgraph.save('next', plus(5));
});
$other->safe_psql('postgres', 'ALTER SUBSCRIPTION models REFRESH PUBLICATION');
$other->wait_for_subscription_sync($primary, 'models');
my $listing = q{
	SELECT name, version, live, predict(name || '@' || version, 0) FROM tgraph.models ORDER BY 1, 2};
is($other->safe_psql('postgres', $listing),
	"m|1|t|1\nm|4|f|4\nnext|1|t|5", 'it follows save, deploy and drop');

# Two shards, each of which scores its own rows in a view.
my @shards = ($primary, $other);
$primary->safe_psql(
	'postgres', q{
	CREATE DATABASE front;
	\c front
	CREATE EXTENSION postgres_fdw;
	CREATE TABLE scores (id int, score float8) PARTITION BY RANGE (id);
});
for my $i (0, 1)
{
	my ($shard, $from, $to) = ($shards[$i], 100 * $i, 100 * $i + 100);

	$shard->safe_psql(
		'postgres', qq{
		CREATE TABLE events AS SELECT g AS id, g % 10 AS x FROM generate_series($from, $to - 1) g;
		CREATE VIEW scores AS SELECT id, predict('m', e) AS score FROM events e;
	});
	$primary->safe_psql(
		'front', qq{
		CREATE SERVER shard$i FOREIGN DATA WRAPPER postgres_fdw
			OPTIONS (host '@{[ $shard->host ]}', port '@{[ $shard->port ]}', dbname 'postgres');
		CREATE USER MAPPING FOR CURRENT_USER SERVER shard$i;
		CREATE FOREIGN TABLE scores$i PARTITION OF scores FOR VALUES FROM ($from) TO ($to)
			SERVER shard$i OPTIONS (table_name 'scores');
	});
}
my $query = 'SELECT count(id), sum(score) FROM scores WHERE score > 9';
my @remote = $primary->safe_psql('front', "EXPLAIN (VERBOSE) $query") =~ /Remote SQL: (.*)/g;
is(scalar(grep { /^SELECT id, score FROM public.scores WHERE \(\(score > / } @remote),
	2, 'each shard scores and filters, and sends no feature');
is($primary->safe_psql('front', $query), '20|200', 'the shards give the right answer');

$other->safe_psql('postgres', 'DROP SUBSCRIPTION models');
done_testing();
