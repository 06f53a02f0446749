-- Aggregates that compare predictions with the truth.

-- Those that are means.

CREATE FUNCTION tgraph.squared_error_step(float8[], float8, float8)
	RETURNS float8[]
	AS 'MODULE_PATHNAME', 'tg_squared_error_step' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.squared_error_step(float8[], float8, float8) IS 'aggregate transition function';

CREATE FUNCTION tgraph.squared_error_step(float8[], float8, bool)
	RETURNS float8[]
	AS 'MODULE_PATHNAME', 'tg_squared_error_step' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.squared_error_step(float8[], float8, bool) IS 'aggregate transition function';

CREATE FUNCTION tgraph.absolute_error_step(float8[], float8, float8)
	RETURNS float8[]
	AS 'MODULE_PATHNAME', 'tg_absolute_error_step' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.absolute_error_step(float8[], float8, float8) IS 'aggregate transition function';

CREATE FUNCTION tgraph.absolute_error_step(float8[], float8, bool)
	RETURNS float8[]
	AS 'MODULE_PATHNAME', 'tg_absolute_error_step' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.absolute_error_step(float8[], float8, bool) IS 'aggregate transition function';

CREATE FUNCTION tgraph.log_loss_step(float8[], float8, float8)
	RETURNS float8[]
	AS 'MODULE_PATHNAME', 'tg_log_loss_step' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.log_loss_step(float8[], float8, float8) IS 'aggregate transition function';

CREATE FUNCTION tgraph.log_loss_step(float8[], float8, bool)
	RETURNS float8[]
	AS 'MODULE_PATHNAME', 'tg_log_loss_step' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.log_loss_step(float8[], float8, bool) IS 'aggregate transition function';

CREATE FUNCTION tgraph.accuracy_step(float8[], "any", "any")
	RETURNS float8[]
	AS 'MODULE_PATHNAME', 'tg_accuracy_step' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.accuracy_step(float8[], "any", "any") IS 'aggregate transition function';

CREATE FUNCTION tgraph.sums_combine(float8[], float8[])
	RETURNS float8[]
	AS 'MODULE_PATHNAME', 'tg_sums_combine' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.sums_combine(float8[], float8[]) IS 'aggregate combine function';

CREATE FUNCTION tgraph.mean_final(float8[])
	RETURNS float8
	AS 'MODULE_PATHNAME', 'tg_mean_final' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.mean_final(float8[]) IS 'aggregate final function';

CREATE FUNCTION tgraph.rmse_final(float8[])
	RETURNS float8
	AS 'MODULE_PATHNAME', 'tg_rmse_final' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.rmse_final(float8[]) IS 'aggregate final function';

CREATE FUNCTION tgraph.r2_final(float8[])
	RETURNS float8
	AS 'MODULE_PATHNAME', 'tg_r2_final' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.r2_final(float8[]) IS 'aggregate final function';

CREATE AGGREGATE tgraph.rmse(prediction float8, truth float8) (
	SFUNC = tgraph.squared_error_step, STYPE = float8[], INITCOND = '{0,0,0,0}',
	FINALFUNC = tgraph.rmse_final, COMBINEFUNC = tgraph.sums_combine, PARALLEL = SAFE
);
COMMENT ON AGGREGATE tgraph.rmse(float8, float8) IS 'the root of the mean squared error';

CREATE AGGREGATE tgraph.rmse(prediction float8, truth bool) (
	SFUNC = tgraph.squared_error_step, STYPE = float8[], INITCOND = '{0,0,0,0}',
	FINALFUNC = tgraph.rmse_final, COMBINEFUNC = tgraph.sums_combine, PARALLEL = SAFE
);
COMMENT ON AGGREGATE tgraph.rmse(float8, bool) IS 'the root of the mean squared error';

CREATE AGGREGATE tgraph.r2(prediction float8, truth float8) (
	SFUNC = tgraph.squared_error_step, STYPE = float8[], INITCOND = '{0,0,0,0}',
	FINALFUNC = tgraph.r2_final, COMBINEFUNC = tgraph.sums_combine, PARALLEL = SAFE
);
COMMENT ON AGGREGATE tgraph.r2(float8, float8) IS 'the coefficient of determination';

CREATE AGGREGATE tgraph.r2(prediction float8, truth bool) (
	SFUNC = tgraph.squared_error_step, STYPE = float8[], INITCOND = '{0,0,0,0}',
	FINALFUNC = tgraph.r2_final, COMBINEFUNC = tgraph.sums_combine, PARALLEL = SAFE
);
COMMENT ON AGGREGATE tgraph.r2(float8, bool) IS 'the coefficient of determination';

CREATE AGGREGATE tgraph.mae(prediction float8, truth float8) (
	SFUNC = tgraph.absolute_error_step, STYPE = float8[], INITCOND = '{0,0,0,0}',
	FINALFUNC = tgraph.mean_final, COMBINEFUNC = tgraph.sums_combine, PARALLEL = SAFE
);
COMMENT ON AGGREGATE tgraph.mae(float8, float8) IS 'the mean absolute error';

CREATE AGGREGATE tgraph.mae(prediction float8, truth bool) (
	SFUNC = tgraph.absolute_error_step, STYPE = float8[], INITCOND = '{0,0,0,0}',
	FINALFUNC = tgraph.mean_final, COMBINEFUNC = tgraph.sums_combine, PARALLEL = SAFE
);
COMMENT ON AGGREGATE tgraph.mae(float8, bool) IS 'the mean absolute error';

CREATE AGGREGATE tgraph.log_loss(prediction float8, truth float8) (
	SFUNC = tgraph.log_loss_step, STYPE = float8[], INITCOND = '{0,0,0,0}',
	FINALFUNC = tgraph.mean_final, COMBINEFUNC = tgraph.sums_combine, PARALLEL = SAFE
);
COMMENT ON AGGREGATE tgraph.log_loss(float8, float8) IS 'the mean cross-entropy of probabilities of the positive class';

CREATE AGGREGATE tgraph.log_loss(prediction float8, truth bool) (
	SFUNC = tgraph.log_loss_step, STYPE = float8[], INITCOND = '{0,0,0,0}',
	FINALFUNC = tgraph.mean_final, COMBINEFUNC = tgraph.sums_combine, PARALLEL = SAFE
);
COMMENT ON AGGREGATE tgraph.log_loss(float8, bool) IS 'the mean cross-entropy of probabilities of the positive class';

CREATE AGGREGATE tgraph.accuracy(prediction "any", truth "any") (
	SFUNC = tgraph.accuracy_step, STYPE = float8[], INITCOND = '{0,0,0,0}',
	FINALFUNC = tgraph.mean_final, COMBINEFUNC = tgraph.sums_combine, PARALLEL = SAFE
);
COMMENT ON AGGREGATE tgraph.accuracy("any", "any") IS 'the share of labels that are right';

-- Those of a ranking.

CREATE FUNCTION tgraph.ranking_step(internal, float8, float8)
	RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_ranking_step' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.ranking_step(internal, float8, float8) IS 'aggregate transition function';

CREATE FUNCTION tgraph.ranking_step(internal, float8, bool)
	RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_ranking_step' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.ranking_step(internal, float8, bool) IS 'aggregate transition function';

CREATE FUNCTION tgraph.ranking_combine(internal, internal)
	RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_ranking_combine' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.ranking_combine(internal, internal) IS 'aggregate combine function';

CREATE FUNCTION tgraph.ranking_serialize(internal)
	RETURNS bytea
	AS 'MODULE_PATHNAME', 'tg_ranking_serialize' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.ranking_serialize(internal) IS 'aggregate serial function';

CREATE FUNCTION tgraph.auc_final(internal)
	RETURNS float8
	AS 'MODULE_PATHNAME', 'tg_auc_final' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.auc_final(internal) IS 'aggregate final function';

CREATE AGGREGATE tgraph.auc(prediction float8, truth float8) (
	SFUNC = tgraph.ranking_step, STYPE = internal, SSPACE = 16384,
	FINALFUNC = tgraph.auc_final, FINALFUNC_MODIFY = SHAREABLE,
	COMBINEFUNC = tgraph.ranking_combine,
	SERIALFUNC = tgraph.ranking_serialize, DESERIALFUNC = tgraph.pass_state,
	PARALLEL = SAFE
);
COMMENT ON AGGREGATE tgraph.auc(float8, float8) IS 'the area under the ROC curve';

CREATE AGGREGATE tgraph.auc(prediction float8, truth bool) (
	SFUNC = tgraph.ranking_step, STYPE = internal, SSPACE = 16384,
	FINALFUNC = tgraph.auc_final, FINALFUNC_MODIFY = SHAREABLE,
	COMBINEFUNC = tgraph.ranking_combine,
	SERIALFUNC = tgraph.ranking_serialize, DESERIALFUNC = tgraph.pass_state,
	PARALLEL = SAFE
);
COMMENT ON AGGREGATE tgraph.auc(float8, bool) IS 'the area under the ROC curve';

CREATE FUNCTION tgraph.average_precision_final(internal)
	RETURNS float8
	AS 'MODULE_PATHNAME', 'tg_average_precision_final' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.average_precision_final(internal) IS 'aggregate final function';

CREATE AGGREGATE tgraph.average_precision(prediction float8, truth float8) (
	SFUNC = tgraph.ranking_step, STYPE = internal, SSPACE = 16384,
	FINALFUNC = tgraph.average_precision_final, FINALFUNC_MODIFY = SHAREABLE,
	COMBINEFUNC = tgraph.ranking_combine,
	SERIALFUNC = tgraph.ranking_serialize, DESERIALFUNC = tgraph.pass_state,
	PARALLEL = SAFE
);
COMMENT ON AGGREGATE tgraph.average_precision(float8, float8) IS 'the mean of the precisions at which positive rows are found';

CREATE AGGREGATE tgraph.average_precision(prediction float8, truth bool) (
	SFUNC = tgraph.ranking_step, STYPE = internal, SSPACE = 16384,
	FINALFUNC = tgraph.average_precision_final, FINALFUNC_MODIFY = SHAREABLE,
	COMBINEFUNC = tgraph.ranking_combine,
	SERIALFUNC = tgraph.ranking_serialize, DESERIALFUNC = tgraph.pass_state,
	PARALLEL = SAFE
);
COMMENT ON AGGREGATE tgraph.average_precision(float8, bool) IS 'the mean of the precisions at which positive rows are found';

-- F1.

CREATE FUNCTION tgraph.f1_step(internal, "any", "any")
	RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_f1_step' LANGUAGE c STABLE PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.f1_step(internal, "any", "any") IS 'aggregate transition function';

CREATE FUNCTION tgraph.f1_step(internal, "any", "any", text)
	RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_f1_step' LANGUAGE c STABLE PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.f1_step(internal, "any", "any", text) IS 'aggregate transition function';

CREATE FUNCTION tgraph.f1_combine(internal, internal)
	RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_f1_combine' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.f1_combine(internal, internal) IS 'aggregate combine function';

CREATE FUNCTION tgraph.f1_serialize(internal)
	RETURNS bytea
	AS 'MODULE_PATHNAME', 'tg_f1_serialize' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.f1_serialize(internal) IS 'aggregate serial function';

CREATE FUNCTION tgraph.f1_final(internal)
	RETURNS float8
	AS 'MODULE_PATHNAME', 'tg_f1_final' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.f1_final(internal) IS 'aggregate final function';

CREATE AGGREGATE tgraph.f1(prediction "any", truth "any") (
	SFUNC = tgraph.f1_step, STYPE = internal, SSPACE = 1024,
	FINALFUNC = tgraph.f1_final, FINALFUNC_MODIFY = READ_ONLY,
	COMBINEFUNC = tgraph.f1_combine,
	SERIALFUNC = tgraph.f1_serialize, DESERIALFUNC = tgraph.pass_state,
	PARALLEL = SAFE
);
COMMENT ON AGGREGATE tgraph.f1("any", "any") IS 'the F1 score of label 1 or true, or else the mean over the labels';

CREATE AGGREGATE tgraph.f1(prediction "any", truth "any", positive text) (
	SFUNC = tgraph.f1_step, STYPE = internal, SSPACE = 1024,
	FINALFUNC = tgraph.f1_final, FINALFUNC_MODIFY = READ_ONLY,
	COMBINEFUNC = tgraph.f1_combine,
	SERIALFUNC = tgraph.f1_serialize, DESERIALFUNC = tgraph.pass_state,
	PARALLEL = SAFE
);
COMMENT ON AGGREGATE tgraph.f1("any", "any", text) IS 'the F1 score of one label';
