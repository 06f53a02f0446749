/*
 * tgraph_plugin.h
 *	  What another library needs to add an op to tgraph, or to replace a kernel.
 *
 * This header is installed and stands alone. A plug-in links with nothing: it gets tgraph's
 * functions from tg_plugin_connect, usually in its _PG_init. docs/extending.md has an example.
 */
#ifndef TGRAPH_PLUGIN_H
#define TGRAPH_PLUGIN_H

#include "fmgr.h"

/* Changes with every change below. */
#define TG_PLUGIN_VERSION 1

#define TG_PLUGIN_MAX_RANK 8

/* ONNX's numbers. */
typedef enum TgPluginDtype
{
	TG_PLUGIN_ABSENT = 0, /* an optional input that is left out */
	TG_PLUGIN_FLOAT32 = 1,
	TG_PLUGIN_UINT8 = 2,
	TG_PLUGIN_INT8 = 3,
	TG_PLUGIN_UINT16 = 4,
	TG_PLUGIN_INT16 = 5,
	TG_PLUGIN_INT32 = 6,
	TG_PLUGIN_INT64 = 7,
	TG_PLUGIN_STRING = 8, /* elements are TgPluginString */
	TG_PLUGIN_BOOL = 9,	  /* one byte, 0 or 1 */
	TG_PLUGIN_FLOAT64 = 11,
	TG_PLUGIN_UINT32 = 12,
	TG_PLUGIN_UINT64 = 13
} TgPluginDtype;

/* UTF-8, not terminated. run may point one at an input's bytes, or at bytes from palloc. */
typedef struct TgPluginString
{
	const char *bytes;
	int64 length;
} TgPluginString;

typedef struct TgPluginTensor
{
	TgPluginDtype dtype;
	int rank;
	int64 dims[TG_PLUGIN_MAX_RANK];
	void *data; /* in row-major order */
} TgPluginTensor;

typedef struct TgPluginCall
{
	int ninputs;
	int noutputs;
	const TgPluginTensor *inputs;
	TgPluginTensor *outputs;

	/* tgraph's own. */
	const struct TgNode *node;
} TgPluginCall;

typedef struct TgPluginOp
{
	const char *name;

	/*
	 * Checks the inputs and sets each output's dtype, rank and dims. An input's data is NULL unless
	 * it is known by now; if the answer depends on it, return false to be asked again in each run.
	 */
	bool (*infer)(TgPluginCall *call);

	/*
	 * Fills the outputs' data, from the inputs and attributes alone. It may raise errors and use
	 * palloc, and long work calls CHECK_FOR_INTERRUPTS.
	 */
	void (*run)(const TgPluginCall *call);

	/* Of a new op. A replacement keeps what the op had, and also its infer if that is NULL here. */
	const char *domain; /* in ONNX files */
	int min_inputs;
	int max_inputs;
	int noutputs;
	const char *attributes; /* their names, separated by spaces; may be NULL */
} TgPluginOp;

/* An op as it was registered at some time. It stays valid for the life of the backend. */
typedef struct TgOp TgPluginKernel;

typedef struct TgPluginApi
{
	/*
	 * Makes op, whose strings must last for good, the one of its name in this backend. Returns the
	 * kernel that it replaces, or NULL if the name is new.
	 */
	const TgPluginKernel *(*put)(const TgPluginOp *op);

	/* Makes a kernel that was replaced the one of its name again. */
	void (*restore)(const TgPluginKernel *kernel);

	/* From within run: has a kernel that was replaced fill the outputs. */
	void (*delegate)(const TgPluginKernel *kernel, const TgPluginCall *call);

	/* One of the wrong kind is an error. An absent list is NULL, with a count of 0. */
	int64 (*attribute_int)(const TgPluginCall *call, const char *name, int64 fallback);
	float (*attribute_float)(const TgPluginCall *call, const char *name, float fallback);
	const char *(*attribute_string)(const TgPluginCall *call, const char *name,
									const char *fallback);
	const int64 *(*attribute_ints)(const TgPluginCall *call, const char *name, int64 *count);
	const float *(*attribute_floats)(const TgPluginCall *call, const char *name, int64 *count);

	/* Raises an error that names the node. */
	void (*fail)(const TgPluginCall *call, int sqlstate, const char *message);
} TgPluginApi;

/* Loads tgraph if need be. Raises an error if it has another TG_PLUGIN_VERSION. */
static inline const TgPluginApi *
tg_plugin_connect(void)
{
	typedef const TgPluginApi *(*Entry)(int version);

	return ((Entry) load_external_function("$libdir/tgraph", "tg_plugin_api", true, NULL))(
		TG_PLUGIN_VERSION);
}

static inline int64
tg_plugin_count(const TgPluginTensor *tensor)
{
	int64 count = 1;

	for (int axis = 0; axis < tensor->rank; axis++)
		count *= tensor->dims[axis];
	return count;
}

#endif /* TGRAPH_PLUGIN_H */
