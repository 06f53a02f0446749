-- What a model's features do to its answers.
--
-- tgraph.explain has the signatures of predict, and is not strict for the same reason.

CREATE FUNCTION tgraph.explain(model text, VARIADIC features "any") RETURNS jsonb
	AS 'MODULE_PATHNAME', 'tg_explain' LANGUAGE c STABLE PARALLEL SAFE
	COST 10000;
COMMENT ON FUNCTION tgraph.explain(text, VARIADIC "any")
	IS 'what each feature adds to the margin of a row';

CREATE FUNCTION tgraph.explain(model text, features text) RETURNS jsonb
	AS 'MODULE_PATHNAME', 'tg_explain' LANGUAGE c STABLE PARALLEL SAFE
	COST 10000;
COMMENT ON FUNCTION tgraph.explain(text, text)
	IS 'what each feature adds to the margin of a row given as text';

CREATE FUNCTION tgraph.explain(model tgraph.model, VARIADIC features "any") RETURNS jsonb
	AS 'MODULE_PATHNAME', 'tg_explain' LANGUAGE c IMMUTABLE PARALLEL SAFE
	COST 10000;
COMMENT ON FUNCTION tgraph.explain(tgraph.model, VARIADIC "any")
	IS 'what each feature adds to the margin of a row';

CREATE FUNCTION tgraph.explain(model tgraph.model, features text) RETURNS jsonb
	AS 'MODULE_PATHNAME', 'tg_explain' LANGUAGE c IMMUTABLE PARALLEL SAFE
	COST 10000;
COMMENT ON FUNCTION tgraph.explain(tgraph.model, text)
	IS 'what each feature adds to the margin of a row given as text';

CREATE FUNCTION tgraph.importance(model text)
	RETURNS TABLE (feature text, importance float8, measure text)
	AS 'MODULE_PATHNAME', 'tg_importance' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.importance(text)
	IS 'how much each feature matters to a model';

CREATE FUNCTION tgraph.importance(model tgraph.model)
	RETURNS TABLE (feature text, importance float8, measure text)
	AS 'MODULE_PATHNAME', 'tg_importance' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.importance(tgraph.model)
	IS 'how much each feature matters to a model';
