/*
 * lookup.c
 *	  From a MODEL argument, a name or a value, to a content hash, and so to its session.
 *
 * Two small tables remember the hashes that names and toast pointers led to. A memo is believed
 * only under the stamp that it was made with: the same snapshot, and nothing since that a snapshot
 * does not show, such as a rollback to a savepoint or a change of privileges. A name whose stamp is
 * out of date is checked again in full, but its memo still says where to look.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/lookup.h"
#include "catalog/table.h"

#define NAME_MEMOS 128
#define VALUE_MEMOS 2048

/* Running transactions only ever leave a snapshot's range, so equal counts mean equal sets. */
typedef struct Stamp
{
	uint64 epoch; /* 0 is never current */
	TransactionId xmin;
	TransactionId xmax;
	uint32 xcnt;
	int32 subxcnt;
	CommandId curcid;
} Stamp;

/* Zeros for a value that is not toasted. */
typedef struct ToastId
{
	Oid table;
	Oid value;
} ToastId;

typedef struct NameMemo
{
	Stamp stamp;
	Oid role;
	int32 version;
	TgModelHash hash;

	/* The row. Toast pointers and transaction ids are both reused, but not together. */
	Oid relid;
	ItemPointerData place;
	TransactionId xmin;
	ToastId toast;

	int length; /* of the text; 0 in an unused memo */
	char text[TG_MAX_NAME_TEXT];
	char label[TG_MAX_NAME_TEXT];
	TgModelName name;
} NameMemo;

typedef struct ValueMemo
{
	Stamp stamp;
	ToastId toast;
	TgModelHash hash;
} ValueMemo;

struct TgModelRef
{
	bool takes_names;	  /* if it is for an argument */
	TgLoadedModel *model; /* pinned; NULL at first */
	NameMemo *memo;		  /* may have gone to another name since */
	MemoryContextCallback callback;
};

static NameMemo name_memos[NAME_MEMOS];
static ValueMemo value_memos[VALUE_MEMOS];

/* 0 until the callbacks that advance it are registered. */
static uint64 epoch = 0;

static void
on_transaction(XactEvent event, void *argument)
{
	epoch++;
}

static void
on_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *argument)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		epoch++;
}

static void
on_relation_change(Datum argument, Oid relid)
{
	epoch++;
}

static void
on_catalog_change(Datum argument, int cache, uint32 hash)
{
	epoch++;
}

static void
watch_for_changes(void)
{
	epoch = 1;
	RegisterXactCallback(on_transaction, NULL);
	RegisterSubXactCallback(on_subtransaction, NULL);
	CacheRegisterRelcacheCallback(on_relation_change, (Datum) 0);
	CacheRegisterSyscacheCallback(AUTHOID, on_catalog_change, (Datum) 0);
	CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, on_catalog_change, (Datum) 0);
	CacheRegisterSyscacheCallback(NAMESPACEOID, on_catalog_change, (Datum) 0);
	CacheRegisterSyscacheCallback(DATABASEOID, on_catalog_change, (Datum) 0);
}

static Stamp
stamp_now(void)
{
	Snapshot snapshot = ActiveSnapshotSet() ? GetActiveSnapshot() : NULL;

	if (snapshot == NULL)
		return (Stamp){0};
	return (Stamp){epoch,		   snapshot->xmin,	  snapshot->xmax,
				   snapshot->xcnt, snapshot->subxcnt, snapshot->curcid};
}

static inline bool
stamp_is_current(const Stamp *stamp)
{
	Snapshot snapshot;

	if (stamp->epoch != epoch || !ActiveSnapshotSet())
		return false;
	snapshot = GetActiveSnapshot();
	return stamp->xmin == snapshot->xmin && stamp->xmax == snapshot->xmax &&
		   stamp->xcnt == snapshot->xcnt && stamp->subxcnt == snapshot->subxcnt &&
		   stamp->curcid == snapshot->curcid;
}

static ToastId
toast_id(Datum model)
{
	struct varatt_external pointer;

	if (!VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(model)))
		return (ToastId){0};
	VARATT_EXTERNAL_GET_POINTER(pointer, DatumGetPointer(model));
	return (ToastId){pointer.va_toastrelid, pointer.va_valueid};
}

static bool
same_toast(ToastId a, ToastId b)
{
	return OidIsValid(a.table) && a.table == b.table && a.value == b.value;
}

/* Takes over a pin, and gives back the one that the reference had. */
static TgLoadedModel *
hold(TgModelRef *ref, TgLoadedModel *model)
{
	if (ref->model != NULL)
		tg_cache_unpin(ref->model);
	return ref->model = model;
}

static void
let_go(void *ref)
{
	hold(ref, NULL);
}

static inline bool
holds(const TgModelRef *ref, const TgModelHash *hash)
{
	return ref->model != NULL && tg_model_hash_equal(&ref->model->hash, hash) &&
		   tg_cache_is_current(ref->model);
}

TgModelRef *
tg_model_ref_create(MemoryContext context)
{
	TgModelRef *ref = MemoryContextAlloc(context, sizeof(TgModelRef));

	if (epoch == 0)
		watch_for_changes();
	*ref = (TgModelRef){.memo = name_memos, .callback = {let_go, ref}};
	MemoryContextRegisterResetCallback(context, &ref->callback);
	return ref;
}

static inline bool
memo_is_for(const NameMemo *memo, const text *name)
{
	return memo->length > 0 && memo->length == (int) VARSIZE_ANY_EXHDR(name) &&
		   memcmp(memo->text, VARDATA_ANY(name), memo->length) == 0;
}

/* NULL only if quiet, for an invalid name. */
static NameMemo *
find_memo(const text *name, bool quiet)
{
	int length = VARSIZE_ANY_EXHDR(name);
	NameMemo *memo =
		&name_memos[hash_bytes((const unsigned char *) VARDATA_ANY(name), length) % NAME_MEMOS];
	TgModelName parsed;
	char *label;

	if (memo_is_for(memo, name))
		return memo;
	if (quiet && tg_model_name_read(text_to_cstring(name), &parsed) != NULL)
		return NULL;
	parsed = tg_model_name_parse(text_to_cstring(name));
	label = tg_model_name_base(&parsed);
	*memo = (NameMemo){.length = length, .name = parsed};
	memcpy(memo->text, VARDATA_ANY(name), length);
	strlcpy(memo->label, label, sizeof(memo->label));
	pfree(label);
	return memo;
}

/* Reads the table as the current user, and pins the model. NULL only if quiet. */
static TgLoadedModel *
read_table(NameMemo *memo, bool quiet)
{
	TgLoadedModel *loaded = NULL;
	HeapTuple row = NULL;
	TgModelTable table;
	bool same_table;

	if (!tg_table_open(&memo->name, quiet, &table))
		return NULL;
	same_table = memo->relid == RelationGetRelid(table.relation);
	if (!(quiet && table.has_policies))
		row = tg_table_fetch(&table, same_table ? &memo->place : NULL, quiet);
	if (row != NULL)
	{
		bool isnull;
		Datum model = tg_table_get(&table, row, TG_COLUMN_MODEL, &isnull);

		if (!same_table || memo->xmin != HeapTupleHeaderGetRawXmin(row->t_data) ||
			!same_toast(memo->toast, toast_id(model)))
			memo->hash = tg_model_hash(model);
		memo->role = GetUserId();
		memo->version = tg_table_version(&table, row);
		memo->relid = RelationGetRelid(table.relation);
		memo->place = row->t_self;
		memo->xmin = HeapTupleHeaderGetRawXmin(row->t_data);
		memo->toast = toast_id(model);
		loaded = tg_cache_acquire(model, &memo->hash, memo->label, memo->role);
		heap_freetuple(row);
	}

	/* A policy can depend on a setting, which changes without a trace. */
	if (table.has_policies)
		memo->stamp.epoch = 0;
	tg_table_close(&table);
	return loaded;
}

/* Works on a copy, as an error may come half-way, and a policy may look up other models. */
static TgLoadedModel *
resolve(TgModelRef *ref, Oid role, bool quiet)
{
	NameMemo *memo = ref->memo;
	NameMemo copy = *memo;
	bool own_snapshot = !ActiveSnapshotSet();
	TgLoadedModel *loaded;
	int security;
	Oid user;

	copy.stamp = stamp_now();
	GetUserIdAndSecContext(&user, &security);
	if (role != user)
		SetUserIdAndSecContext(role, security | SECURITY_LOCAL_USERID_CHANGE |
										 SECURITY_RESTRICTED_OPERATION);
	if (own_snapshot)
		PushActiveSnapshot(GetTransactionSnapshot());
	loaded = read_table(&copy, quiet);
	hold(ref, loaded);
	if (own_snapshot)
		PopActiveSnapshot();
	SetUserIdAndSecContext(user, security);
	if (loaded != NULL)
		*memo = copy;
	ref->memo = memo;
	return loaded;
}

static inline TgLoadedModel *
look_up(TgModelRef *ref, const text *name, Oid role, bool quiet)
{
	NameMemo *memo = memo_is_for(ref->memo, name) ? ref->memo : find_memo(name, quiet);
	TgLoadedModel *loaded;

	if (memo == NULL)
		return NULL;
	ref->memo = memo;
	if (memo->role != role || !stamp_is_current(&memo->stamp))
		return resolve(ref, role, quiet);
	if (holds(ref, &memo->hash))
		return ref->model;
	loaded = tg_cache_acquire((Datum) 0, &memo->hash, memo->label, role);
	return loaded != NULL ? hold(ref, loaded) : resolve(ref, role, quiet);
}

TgLoadedModel *
tg_model_by_name(TgModelRef *ref, const text *name, Oid role, int32 *version)
{
	TgLoadedModel *loaded = look_up(ref, name, role, false);

	if (version != NULL)
		*version = ref->memo->version;
	return loaded;
}

TgLoadedModel *
tg_model_peek(TgModelRef *ref, const text *name)
{
	return look_up(ref, name, GetUserId(), true);
}

TgModelHash
tg_model_value_hash(Datum model)
{
	ToastId toast = toast_id(model);
	ValueMemo *memo = &value_memos[toast.value % VALUE_MEMOS];

	if (!OidIsValid(toast.table))
		return tg_model_hash(model);
	if (!same_toast(memo->toast, toast) || !stamp_is_current(&memo->stamp))
	{
		TgModelHash hash = tg_model_hash(model);

		*memo = (ValueMemo){stamp_now(), toast, hash};
	}
	return memo->hash;
}

TgLoadedModel *
tg_model_by_value(TgModelRef *ref, Datum model)
{
	TgModelHash hash = tg_model_value_hash(model);

	return holds(ref, &hash) ? ref->model
							 : hold(ref, tg_cache_acquire(model, &hash, NULL, GetUserId()));
}

/* An aggregate hands its final function the state as it is, so a name need not have type text. */
bool
tg_model_type_is_name(Oid type)
{
	return type == TEXTOID || getBaseType(type) != tg_model_type_oid();
}

static bool
argument_is_name(FunctionCallInfo fcinfo, int argument)
{
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, argument);

	if (!OidIsValid(type))
		elog(ERROR, "could not determine the type of the model argument");
	return tg_model_type_is_name(type);
}

TgModelRef *
tg_model_ref_for_argument(FunctionCallInfo fcinfo, int argument)
{
	TgModelRef *ref = tg_model_ref_create(CurrentMemoryContext);

	ref->takes_names = argument_is_name(fcinfo, argument);
	return ref;
}

TgLoadedModel *
tg_model_by_argument(TgModelRef *ref, Datum model)
{
	if (ref->takes_names)
		return tg_model_by_name(ref, DatumGetTextPP(model), GetUserId(), NULL);
	return tg_model_by_value(ref, model);
}

TgLoadedModel *
tg_model_argument(FunctionCallInfo fcinfo, int argument)
{
	return tg_model_by_argument(tg_model_ref_for_argument(fcinfo, argument),
								PG_GETARG_DATUM(argument));
}

Datum
tg_model_argument_value(FunctionCallInfo fcinfo, int argument)
{
	TgModelName name;
	TgModelTable table;
	Datum model;
	bool isnull;

	if (!argument_is_name(fcinfo, argument))
		return PointerGetDatum(PG_DETOAST_DATUM(PG_GETARG_DATUM(argument)));
	name = tg_model_name_parse(text_to_cstring(PG_GETARG_TEXT_PP(argument)));
	tg_table_open(&name, false, &table);
	model = tg_table_get(&table, tg_table_fetch(&table, NULL, false), TG_COLUMN_MODEL, &isnull);
	model = PointerGetDatum(PG_DETOAST_DATUM_COPY(model));
	tg_table_close(&table);
	return model;
}
