-- The tables of models.

-- A dump keeps this owner, where it would lose a grant WITH GRANT OPTION.
CREATE SCHEMA tgraph_models;
ALTER SCHEMA tgraph_models OWNER TO pg_database_owner;
GRANT USAGE ON SCHEMA tgraph_models TO PUBLIC;
COMMENT ON SCHEMA tgraph_models IS 'a table for each model, with a row for each version';

CREATE FUNCTION tgraph.create_model(name text)
	RETURNS void
	AS 'MODULE_PATHNAME', 'tg_create_model' LANGUAGE c VOLATILE;
COMMENT ON FUNCTION tgraph.create_model(text) IS 'creates a model''s table unless it exists';

CREATE FUNCTION tgraph.save(name text, model tgraph.model, deploy bool DEFAULT true)
	RETURNS int
	AS 'MODULE_PATHNAME', 'tg_save' LANGUAGE c VOLATILE;
COMMENT ON FUNCTION tgraph.save(text, tgraph.model, bool) IS 'adds the next version of a model';

CREATE FUNCTION tgraph.deploy(name text, version int)
	RETURNS void
	AS 'MODULE_PATHNAME', 'tg_deploy' LANGUAGE c VOLATILE;
COMMENT ON FUNCTION tgraph.deploy(text, int) IS 'makes a version of a model the live one';

CREATE FUNCTION tgraph.drop_model(name text, version int DEFAULT NULL)
	RETURNS void
	AS 'MODULE_PATHNAME', 'tg_drop_model' LANGUAGE c VOLATILE;
COMMENT ON FUNCTION tgraph.drop_model(text, int) IS 'removes a version that is not live, or a whole model';

CREATE FUNCTION tgraph.load(name text)
	RETURNS tgraph.model
	AS 'MODULE_PATHNAME', 'tg_load' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.load(text) IS 'a saved model as a value';

CREATE FUNCTION tgraph.list_models()
	RETURNS TABLE (name text, version int, live bool, task text, features text[], classes text[],
		positive text, source text, size bigint, created_at timestamptz, created_by name, hash text)
	AS 'MODULE_PATHNAME', 'tg_list_models' LANGUAGE c STABLE PARALLEL SAFE ROWS 100;
COMMENT ON FUNCTION tgraph.list_models() IS 'the rows of tgraph.models';

CREATE VIEW tgraph.models AS SELECT * FROM tgraph.list_models();
GRANT SELECT ON tgraph.models TO PUBLIC;
COMMENT ON VIEW tgraph.models IS 'every version of the models that you may read';

