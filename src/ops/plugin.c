/*
 * plugin.c
 *	  Ops from other libraries, as ops of the registry.
 *
 * Compiler passes know ops by name, and would fuse a replaced Relu away with the built-in kernel.
 * So a replacement is a composite op that expands to an internal one, whose name no pass knows.
 * Whatever is registered lives in TopMemoryContext for good: plans may still point to it.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "ops/builder_internal.h"
#include "ops/call.h"
#include "ops/registry.h"
#include "ops/tgraph_plugin.h"
#include "tensor/bulk.h"

StaticAssertDecl(TG_PLUGIN_MAX_RANK == TG_MAX_RANK && (int) TG_PLUGIN_UINT64 == (int) TG_UINT64 &&
					 sizeof(TgPluginString) == sizeof(TgString),
				 "tgraph_plugin.h must follow tensor.h");

typedef struct Plugin
{
	TgOp worker;	  /* runs the plug-in's functions */
	TgOp replacement; /* has the public name, if that was taken */
	const TgOp *replaced;
	TgPluginOp op;
} Plugin;

#define PLUGIN_OF(member, pointer)                                                                 \
	((const Plugin *) ((const char *) (pointer) -offsetof(Plugin, member)))

PGDLLEXPORT const TgPluginApi *tg_plugin_api(int version);

static TgPluginTensor
to_plugin(const TgType *type, void *data)
{
	TgPluginTensor tensor = {TG_PLUGIN_ABSENT};

	if (type != NULL)
	{
		tensor = (TgPluginTensor){(TgPluginDtype) type->dtype, type->rank, .data = data};
		memcpy(tensor.dims, type->dims, sizeof(tensor.dims));
	}
	return tensor;
}

static TgTensor
from_plugin(const TgPluginTensor *given)
{
	TgTensor tensor = {{(TgDtype) given->dtype, given->rank}, given->data};

	memcpy(tensor.type.dims, given->dims, sizeof(given->dims));
	return tensor;
}

/* What an op that is no longer the one of its name makes of a call's inputs, as far as known. */
static TgValue **
apply_replaced(const TgOp *op, const TgPluginCall *call, bool compute)
{
	TgBuilder builder = {.graph = tg_graph_create(), .lowering = true, .probing = !compute};
	TgValue **inputs = palloc0(call->ninputs * sizeof(TgValue *));
	TgNode *node;

	for (int i = 0; i < call->ninputs; i++)
	{
		if (call->inputs[i].dtype == TG_PLUGIN_ABSENT)
			continue;
		inputs[i] = tg_graph_add_value(builder.graph, NULL);
		inputs[i]->known = from_plugin(&call->inputs[i]);
	}
	node = tg_builder_append(&builder, op->name, call->node->attrs, call->ninputs, inputs,
							 call->node->ncaptures, call->noutputs);
	node->op = op;
	node->name = call->node->name ? call->node->name : call->node->outputs[0]->name;
	return tg_builder_resolve(&builder, node);
}

static bool
infer_as_replaced(const TgOp *op, TgPluginCall *call)
{
	TgValue **results = apply_replaced(op, call, false);

	for (int i = 0; i < call->noutputs; i++)
	{
		if (!tg_value_is_typed(results[i]))
			return false;
		call->outputs[i] = to_plugin(&results[i]->known.type, NULL);
	}
	return true;
}

static bool
infer_worker(TgCall *call)
{
	const Plugin *plugin = PLUGIN_OF(worker, call->op);
	TgPluginTensor *tensors = palloc0((call->ninputs + call->noutputs) * sizeof(TgPluginTensor));
	TgPluginCall given = {call->ninputs, call->noutputs, tensors, tensors + call->ninputs,
						  call->node};

	for (int i = 0; i < call->ninputs; i++)
		if (call->in[i] != NULL)
			tensors[i] = to_plugin(&call->in[i]->type, call->in[i]->data);
	if (!(plugin->op.infer ? plugin->op.infer(&given)
						   : infer_as_replaced(plugin->replaced, &given)))
		return false;
	for (int i = 0; i < call->noutputs; i++)
		call->out[i] = from_plugin(&given.outputs[i]).type;
	call->params = unconstify(Plugin *, plugin);
	call->kernel = "plug-in";
	return true;
}

static void
run_worker(const TgRun *run)
{
	const Plugin *plugin = run->params;
	TgPluginTensor *tensors = palloc((run->ninputs + run->noutputs) * sizeof(TgPluginTensor));
	TgPluginCall given = {run->ninputs, run->noutputs, tensors, tensors + run->ninputs, run->node};

	for (int i = 0; i < run->ninputs; i++)
		tensors[i] = to_plugin(run->in[i].type, run->in[i].data);
	for (int i = 0; i < run->noutputs; i++)
		given.outputs[i] = to_plugin(run->out[i].type, run->out[i].data);
	plugin->op.run(&given);
	pfree(tensors);
}

static bool
expand_replacement(TgBuilder *builder, const TgNode *node, TgValue **outputs)
{
	const char *worker = PLUGIN_OF(replacement, node->op)->worker.name;
	TgValue **results = tg_builder_resolve(
		builder, tg_builder_append(builder, worker, node->attrs, node->ninputs, node->inputs,
								   node->ncaptures, node->noutputs));

	for (int i = 0; i < node->noutputs; i++)
	{
		if (!tg_value_is_typed(results[i]))
			return false;
		outputs[i] = results[i];
	}
	return true;
}

static void
check_op(const TgPluginOp *op, const TgOp *replaced)
{
	const char *lack = NULL;

	if (op->name == NULL || op->name[0] == '\0' || op->run == NULL)
		lack = "An op needs a name and a run function.";
	else if (replaced != NULL && (replaced->flags & TG_OP_INTERNAL))
		lack = "The name is that of an internal op.";
	else if (replaced == NULL && (op->infer == NULL || op->domain == NULL || op->domain[0] == '\0'))
		lack = "A new op needs an infer function and a domain.";
	else if (replaced == NULL &&
			 (op->min_inputs < 0 || op->max_inputs < op->min_inputs || op->noutputs < 1))
		lack = "A new op needs a range of input counts, and at least one output.";
	if (lack != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
				errmsg("cannot register op \"%s\"", op->name ? op->name : ""),
				errdetail_internal("%s", lack));
}

static const TgOp *
put(const TgPluginOp *op)
{
	static int replacements = 0;
	const TgOp *replaced = op->name ? tg_registry_find(op->name) : NULL;
	Plugin *plugin;

	check_op(op, replaced);
	plugin = MemoryContextAlloc(TopMemoryContext, sizeof(Plugin));
	*plugin = (Plugin){.replaced = replaced, .op = *op};
	plugin->worker = (TgOp){
		.name = op->name,
		.domain = op->domain,
		.min_inputs = op->min_inputs,
		.max_inputs = op->max_inputs,
		.min_outputs = op->noutputs,
		.attributes = op->attributes,
	};
	if (replaced != NULL)
	{
		plugin->worker = *replaced;
		plugin->worker.flags &= TG_OP_TAKES_MISSING;
		plugin->worker.expand = NULL;
		plugin->worker.infer = NULL;
		plugin->worker.prepare = NULL;
		plugin->replacement = plugin->worker;
		plugin->replacement.expand = expand_replacement;
		plugin->worker.flags |= TG_OP_INTERNAL;
		plugin->worker.name =
			MemoryContextStrdup(TopMemoryContext, psprintf("%s#%d", op->name, ++replacements));
	}
	plugin->worker.infer = infer_worker;
	plugin->worker.run = run_worker;
	tg_registry_put(&plugin->worker);
	return replaced ? tg_registry_put(&plugin->replacement) : NULL;
}

static void
restore(const TgOp *kernel)
{
	tg_registry_put(kernel);
}

static void
delegate(const TgOp *kernel, const TgPluginCall *call)
{
	TgValue **results = apply_replaced(kernel, call, true);

	for (int i = 0; i < call->noutputs; i++)
	{
		const TgTensor *result = &results[i]->known;
		TgTensor output = from_plugin(&call->outputs[i]);

		if (!tg_value_is_constant(results[i]) || !tg_type_equal(&result->type, &output.type))
			tg_node_error(call->node, ERRCODE_DATATYPE_MISMATCH,
						  "expected %s from the kernel that was replaced, found %s",
						  tg_type_text(&output.type), tg_type_text(&result->type));
		tg_bulk_copy(output.data, result->data, tg_type_bytes(&output.type));
	}
}

static int64
attribute_int(const TgPluginCall *call, const char *name, int64 fallback)
{
	return tg_node_int(call->node, name, fallback);
}

static float
attribute_float(const TgPluginCall *call, const char *name, float fallback)
{
	return tg_node_float(call->node, name, fallback);
}

static const char *
attribute_string(const TgPluginCall *call, const char *name, const char *fallback)
{
	return tg_node_string(call->node, name, fallback);
}

static const int64 *
attribute_ints(const TgPluginCall *call, const char *name, int64 *count)
{
	return tg_node_ints(call->node, name, count);
}

static const float *
attribute_floats(const TgPluginCall *call, const char *name, int64 *count)
{
	return tg_node_floats(call->node, name, count);
}

static void
fail(const TgPluginCall *call, int sqlstate, const char *message)
{
	tg_node_error(call->node, sqlstate, "%s", message);
}

const TgPluginApi *
tg_plugin_api(int version)
{
	static const TgPluginApi api = {put,
									restore,
									delegate,
									attribute_int,
									attribute_float,
									attribute_string,
									attribute_ints,
									attribute_floats,
									fail};

	if (version != TG_PLUGIN_VERSION)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a plug-in was built for another version of tgraph"),
				errdetail("Expected TG_PLUGIN_VERSION %d, found %d.", TG_PLUGIN_VERSION, version),
				errhint("Build it again."));
	return &api;
}
