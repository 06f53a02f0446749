# A column of pgvector's types can be attached, where that extension is installed.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('vector');
$node->init;
$node->start;
plan skip_all => 'pgvector is not installed'
  unless $node->safe_psql('postgres', q{SELECT 1 FROM pg_available_extensions WHERE name = 'vector'});

is( $node->safe_psql(
		'postgres', q{
	CREATE EXTENSION tgraph;
	CREATE SCHEMA elsewhere;
	CREATE EXTENSION vector SCHEMA elsewhere;
	SELECT tgraph.save('embed', tgraph.define($$
		input x: float32[n, 2]
		output y = x @ [[1, 0, 2], [0, 1, 2]]
	$$)) \gset
	CREATE TABLE t (id int PRIMARY KEY, x elsewhere.vector(2), e elsewhere.vector(3),
		any_length elsewhere.vector, short elsewhere.vector(2));
	CREATE INDEX ON t USING hnsw (e elsewhere.vector_l2_ops);
	INSERT INTO t VALUES (1, '[1,2]');
	SELECT tgraph.attach('t', 'e', 'embed'),
		tgraph.attach('t', 'any_length', 'embed', '{"mode": "statement"}') \gset
	INSERT INTO t VALUES (2, '[3,4]'), (3, NULL);
	CALL tgraph.rescore('t', 'e');
	SELECT e, any_length FROM t ORDER BY id;}),
	"[1,2,6]|\n[3,4,14]|[3,4,14]\n|",
	'vectors are read and written');
like(
	($node->psql('postgres', q{SELECT tgraph.attach('t', 'short', 'embed')}))[2],
	qr/holds vectors of 2 numbers, but the model gives 3/,
	'a wrong length is refused at attach');

done_testing();
