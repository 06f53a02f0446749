/*
 * tgraph_example.c
 *	  An example plug-in. Loading it adds the op Haversine, and cap_relu replaces Relu's kernel.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "tgraph/tgraph_plugin.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

#define EARTH_RADIUS_KM 6371
#define RADIANS(degrees) ((degrees) * (M_PI / 180))
#define RELU_CAP 6

static const TgPluginApi *tgraph;
static const TgPluginKernel *plain_relu;

/* Each row of four is two places, as latitude and longitude. The result is their distance. */
static bool
infer_haversine(TgPluginCall *call)
{
	const TgPluginTensor *places = &call->inputs[0];

	if (places->dtype != TG_PLUGIN_FLOAT32 || places->rank < 1 ||
		places->dims[places->rank - 1] != 4)
		tgraph->fail(call, ERRCODE_INVALID_PARAMETER_VALUE, "expected float32[..., 4]");
	call->outputs[0] = *places;
	call->outputs[0].rank--;
	return true;
}

static void
run_haversine(const TgPluginCall *call)
{
	const float *row = call->inputs[0].data;
	float *distances = call->outputs[0].data;
	double radius = tgraph->attribute_float(call, "radius", EARTH_RADIUS_KM);
	int64 count = tg_plugin_count(&call->outputs[0]);

	for (int64 i = 0; i < count; i++, row += 4)
	{
		double north = sin(RADIANS(row[2] - row[0]) / 2);
		double east = sin(RADIANS(row[3] - row[1]) / 2);
		double chord = north * north + cos(RADIANS(row[0])) * cos(RADIANS(row[2])) * east * east;

		CHECK_FOR_INTERRUPTS();
		distances[i] = (float) (2 * radius * asin(sqrt(chord > 1 ? 1 : chord)));
	}
}

/* The old kernel does the work, for every element type; float32 is then capped. */
static void
run_capped_relu(const TgPluginCall *call)
{
	const TgPluginTensor *output = &call->outputs[0];
	int64 count = output->dtype == TG_PLUGIN_FLOAT32 ? tg_plugin_count(output) : 0;
	float *values = output->data;

	tgraph->delegate(plain_relu, call);
	for (int64 i = 0; i < count; i++)
		if (values[i] > RELU_CAP)
			values[i] = RELU_CAP;
}

PG_FUNCTION_INFO_V1(cap_relu);
Datum
cap_relu(PG_FUNCTION_ARGS)
{
	if (plain_relu != NULL)
		tgraph->restore(plain_relu);
	if (PG_GETARG_BOOL(0))
		plain_relu = tgraph->put(&(TgPluginOp){.name = "Relu", .run = run_capped_relu});
	PG_RETURN_VOID();
}

void
_PG_init(void)
{
	tgraph = tg_plugin_connect();
	tgraph->put(&(TgPluginOp){
		.name = "Haversine",
		.infer = infer_haversine,
		.run = run_haversine,
		.domain = "org.example",
		.min_inputs = 1,
		.max_inputs = 1,
		.noutputs = 1,
		.attributes = "radius",
	});
}
