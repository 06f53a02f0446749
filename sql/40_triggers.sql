-- Columns that a model keeps scored.

CREATE FUNCTION tgraph.score() RETURNS trigger
	AS 'MODULE_PATHNAME', 'tg_score_trigger' LANGUAGE c;
COMMENT ON FUNCTION tgraph.score() IS 'the trigger that scores an attached column';

CREATE FUNCTION tgraph.hold_columns() RETURNS trigger
	AS 'MODULE_PATHNAME', 'tg_hold_columns' LANGUAGE c;
COMMENT ON FUNCTION tgraph.hold_columns() IS 'the trigger that records an attachment';

CREATE FUNCTION tgraph.attach(rel regclass, col name, model text, options jsonb DEFAULT '{}')
	RETURNS void
	AS 'MODULE_PATHNAME', 'tg_attach' LANGUAGE c VOLATILE;
COMMENT ON FUNCTION tgraph.attach(regclass, name, text, jsonb) IS 'keeps a column scored by a model';

CREATE FUNCTION tgraph.detach(rel regclass, col name) RETURNS void
	AS 'MODULE_PATHNAME', 'tg_detach' LANGUAGE c VOLATILE;
COMMENT ON FUNCTION tgraph.detach(regclass, name) IS 'stops scoring a column';

CREATE PROCEDURE tgraph.rescore(rel regclass, col name, options jsonb DEFAULT '{}')
	AS 'MODULE_PATHNAME', 'tg_rescore' LANGUAGE c;
COMMENT ON PROCEDURE tgraph.rescore(regclass, name, jsonb) IS
	'scores the existing rows of an attached column, in committed chunks';

CREATE FUNCTION tgraph.list_attachments()
	RETURNS TABLE (rel regclass, col name, model text, mode text, features text[],
		version_column name, enabled bool)
	AS 'MODULE_PATHNAME', 'tg_list_attachments' LANGUAGE c STABLE PARALLEL SAFE ROWS 10;
COMMENT ON FUNCTION tgraph.list_attachments() IS 'the rows of tgraph.attachments';

CREATE VIEW tgraph.attachments AS SELECT * FROM tgraph.list_attachments();
GRANT SELECT ON tgraph.attachments TO PUBLIC;
COMMENT ON VIEW tgraph.attachments IS 'the columns that models keep scored';

