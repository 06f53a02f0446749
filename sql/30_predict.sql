-- The predict functions.
--
-- Each takes its model by name or by value. The overloads on text are for one untyped literal or
-- parameter, which "any" cannot give a type to. None is strict: NULL stands for a missing feature.

CREATE FUNCTION tgraph.predict_support(internal) RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_predict_support' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.predict_support(internal) IS 'planner support for the predict functions';

CREATE FUNCTION predict(model text, VARIADIC features "any") RETURNS float8
	AS 'MODULE_PATHNAME', 'tg_predict' LANGUAGE c STABLE PARALLEL SAFE
	COST 100 SUPPORT tgraph.predict_support;
COMMENT ON FUNCTION predict(text, VARIADIC "any")
	IS 'a model''s one number for a row';

CREATE FUNCTION predict(model text, features text) RETURNS float8
	AS 'MODULE_PATHNAME', 'tg_predict' LANGUAGE c STABLE PARALLEL SAFE
	COST 100 SUPPORT tgraph.predict_support;
COMMENT ON FUNCTION predict(text, text)
	IS 'a model''s one number for a row given as text';

CREATE FUNCTION predict(model tgraph.model, VARIADIC features "any") RETURNS float8
	AS 'MODULE_PATHNAME', 'tg_predict' LANGUAGE c IMMUTABLE PARALLEL SAFE
	COST 100 SUPPORT tgraph.predict_support;
COMMENT ON FUNCTION predict(tgraph.model, VARIADIC "any")
	IS 'a model''s one number for a row';

CREATE FUNCTION predict(model tgraph.model, features text) RETURNS float8
	AS 'MODULE_PATHNAME', 'tg_predict' LANGUAGE c IMMUTABLE PARALLEL SAFE
	COST 100 SUPPORT tgraph.predict_support;
COMMENT ON FUNCTION predict(tgraph.model, text)
	IS 'a model''s one number for a row given as text';

CREATE FUNCTION predict_label(model text, VARIADIC features "any") RETURNS text
	AS 'MODULE_PATHNAME', 'tg_predict_label' LANGUAGE c STABLE PARALLEL SAFE
	COST 100 SUPPORT tgraph.predict_support;
COMMENT ON FUNCTION predict_label(text, VARIADIC "any")
	IS 'a model''s class or cluster for a row';

CREATE FUNCTION predict_label(model text, features text) RETURNS text
	AS 'MODULE_PATHNAME', 'tg_predict_label' LANGUAGE c STABLE PARALLEL SAFE
	COST 100 SUPPORT tgraph.predict_support;
COMMENT ON FUNCTION predict_label(text, text)
	IS 'a model''s class or cluster for a row given as text';

CREATE FUNCTION predict_label(model tgraph.model, VARIADIC features "any") RETURNS text
	AS 'MODULE_PATHNAME', 'tg_predict_label' LANGUAGE c IMMUTABLE PARALLEL SAFE
	COST 100 SUPPORT tgraph.predict_support;
COMMENT ON FUNCTION predict_label(tgraph.model, VARIADIC "any")
	IS 'a model''s class or cluster for a row';

CREATE FUNCTION predict_label(model tgraph.model, features text) RETURNS text
	AS 'MODULE_PATHNAME', 'tg_predict_label' LANGUAGE c IMMUTABLE PARALLEL SAFE
	COST 100 SUPPORT tgraph.predict_support;
COMMENT ON FUNCTION predict_label(tgraph.model, text)
	IS 'a model''s class or cluster for a row given as text';

CREATE FUNCTION predict_proba(model text, VARIADIC features "any") RETURNS float8[]
	AS 'MODULE_PATHNAME', 'tg_predict_proba' LANGUAGE c STABLE PARALLEL SAFE
	COST 100 SUPPORT tgraph.predict_support;
COMMENT ON FUNCTION predict_proba(text, VARIADIC "any")
	IS 'a classifier''s probabilities for a row';

CREATE FUNCTION predict_proba(model text, features text) RETURNS float8[]
	AS 'MODULE_PATHNAME', 'tg_predict_proba' LANGUAGE c STABLE PARALLEL SAFE
	COST 100 SUPPORT tgraph.predict_support;
COMMENT ON FUNCTION predict_proba(text, text)
	IS 'a classifier''s probabilities for a row given as text';

CREATE FUNCTION predict_proba(model tgraph.model, VARIADIC features "any") RETURNS float8[]
	AS 'MODULE_PATHNAME', 'tg_predict_proba' LANGUAGE c IMMUTABLE PARALLEL SAFE
	COST 100 SUPPORT tgraph.predict_support;
COMMENT ON FUNCTION predict_proba(tgraph.model, VARIADIC "any")
	IS 'a classifier''s probabilities for a row';

CREATE FUNCTION predict_proba(model tgraph.model, features text) RETURNS float8[]
	AS 'MODULE_PATHNAME', 'tg_predict_proba' LANGUAGE c IMMUTABLE PARALLEL SAFE
	COST 100 SUPPORT tgraph.predict_support;
COMMENT ON FUNCTION predict_proba(tgraph.model, text)
	IS 'a classifier''s probabilities for a row given as text';

CREATE FUNCTION predict_tensor(model text, VARIADIC features "any") RETURNS tensor
	AS 'MODULE_PATHNAME', 'tg_predict_tensor' LANGUAGE c STABLE PARALLEL SAFE
	COST 100 SUPPORT tgraph.predict_support;
COMMENT ON FUNCTION predict_tensor(text, VARIADIC "any")
	IS 'a model''s main output for a row';

CREATE FUNCTION predict_tensor(model text, features text) RETURNS tensor
	AS 'MODULE_PATHNAME', 'tg_predict_tensor' LANGUAGE c STABLE PARALLEL SAFE
	COST 100 SUPPORT tgraph.predict_support;
COMMENT ON FUNCTION predict_tensor(text, text)
	IS 'a model''s main output for a row given as text';

CREATE FUNCTION predict_tensor(model tgraph.model, VARIADIC features "any") RETURNS tensor
	AS 'MODULE_PATHNAME', 'tg_predict_tensor' LANGUAGE c IMMUTABLE PARALLEL SAFE
	COST 100 SUPPORT tgraph.predict_support;
COMMENT ON FUNCTION predict_tensor(tgraph.model, VARIADIC "any")
	IS 'a model''s main output for a row';

CREATE FUNCTION predict_tensor(model tgraph.model, features text) RETURNS tensor
	AS 'MODULE_PATHNAME', 'tg_predict_tensor' LANGUAGE c IMMUTABLE PARALLEL SAFE
	COST 100 SUPPORT tgraph.predict_support;
COMMENT ON FUNCTION predict_tensor(tgraph.model, text)
	IS 'a model''s main output for a row given as text';
