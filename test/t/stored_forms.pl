# What each release has stored can be read, and scores as it did then.
use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('stored');
$node->init;
$node->start;

for my $folder (grep { -d } glob 'test/fixtures/stored/*')
{
	$node->safe_psql('postgres', q{CREATE DATABASE old ENCODING 'UTF8' LOCALE 'C' TEMPLATE template0});
	$node->safe_psql('old', slurp_file("$folder/dump.sql"));
	is( $node->safe_psql(
			'old', qq{
		CREATE TABLE models (version int, model tgraph.model);
		\\copy models FROM '$folder/models.bin' (FORMAT binary)
		SELECT count(*) FILTER (WHERE abs(predict('m\@' || version, e) - answer) < 1e-6),
			count(*) FILTER (WHERE abs(predict(model, e) - answer) < 1e-6)
		FROM answers JOIN examples e USING (id) JOIN models USING (version);}),
		'30|30',
		"$folder: models");
	is( $node->safe_psql(
			'old', q{
		INSERT INTO scored SELECT id, a, b, c FROM examples;
		SELECT count(*) FILTER (WHERE version = v AND abs(s - answer) < 1e-6),
			count(*) FILTER (WHERE version = 3 AND abs(batch - answer) < 1e-6)
		FROM scored JOIN answers USING (id);}),
		'10|10',
		"$folder: attachments");
	is( $node->safe_psql(
			'old', qq{
		\\copy tensors FROM '$folder/tensors.bin' (FORMAT binary)
		SELECT count(*) FROM tensors WHERE value::text = printed;}),
		14,
		"$folder: tensors");
	$node->safe_psql('postgres', 'DROP DATABASE old');
}

done_testing();
