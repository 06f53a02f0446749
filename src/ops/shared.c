/*
 * shared.c
 *	  Immutable blocks of bytes that all backends map from one file.
 *
 * The files lie among the server's temporary files, so backups skip them and the server removes
 * them when it starts or recovers from a crash. Unlike dynamic shared memory they need no registry
 * (and so no preload) and no room in /dev/shm, are mapped read-only, and take no memory for pages
 * that nobody reads, such as weights that are used only in their packed form.
 *
 * flock is the reference count. A writer holds the lock exclusively, and marks the file as complete
 * last. Each user holds it shared through its mapping, which keeps the open file alive after the
 * descriptor is closed. Whoever can lock a file exclusively after unmapping it was its last user,
 * and removes it. A race can cost some sharing, never a wrong byte: a complete file is never
 * written again.
 */
#include "postgres.h"

#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/cryptohash.h"
#include "common/file_perm.h"
#include "common/file_utils.h"
#include "common/sha2.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "ops/shared.h"
#include "tensor/tensor.h"

#define FOLDER "base/" PG_TEMP_FILES_DIR
#define PREFIX PG_TEMP_FILE_PREFIX "_tgraph_"

/* The bytes start here. Before them is their count, which is 0 until they are all written. */
#define DATA_OFFSET TG_ALIGNMENT

/* The zeros after them let a kernel load a whole vector at the end without leaving the mapping. */
#define FILE_SIZE(size) (DATA_OFFSET + (size) + TG_ALIGNMENT)

/* The deadlock detector cannot see a wait for a writer, so it must end by itself. */
#define POLL_MICROSECONDS 2000
#define MAX_POLLS 5000

int tg_shared_size = 4 * 1024 * 1024;

typedef struct Mapping
{
	TgShared block; /* without bytes until it is mapped */
	bool released;
	dlist_node link;
	MemoryContextCallback callback;
	char path[sizeof(FOLDER "/" PREFIX) + 2 * PG_SHA256_DIGEST_LENGTH];
} Mapping;

typedef enum Outcome
{
	MAPPED,
	UNAVAILABLE,
	BUSY
} Outcome;

/* A backend that exits does not reset its memory contexts. */
static dlist_head mappings = DLIST_STATIC_INIT(mappings);

static void *
base_of(const TgShared *block)
{
	return (char *) unconstify(void *, block->bytes) - DATA_OFFSET;
}

/* Raises no error: it runs during an abort. */
static void
release(void *argument)
{
	Mapping *mapping = argument;
	struct stat status;
	int file;

	if (mapping->released)
		return;
	mapping->released = true;
	dlist_delete(&mapping->link);
	if (mapping->block.bytes != NULL)
		munmap(base_of(&mapping->block), FILE_SIZE(mapping->block.size));
	file = open(mapping->path, O_RDWR | O_CLOEXEC);
	if (file < 0)
		return;
	if (flock(file, LOCK_EX | LOCK_NB) == 0 && fstat(file, &status) == 0 && status.st_nlink > 0)
		unlink(mapping->path);
	close(file);
}

static void
release_all(int code, Datum argument)
{
	while (!dlist_is_empty(&mappings))
		release(dlist_head_element(Mapping, link, &mappings));
}

/* Another release, which may run beside this one after an upgrade, may pack weights differently. */
static void
name_file(char *path, const char *key)
{
	pg_cryptohash_ctx *state = pg_cryptohash_create(PG_SHA256);
	uint8 digest[PG_SHA256_DIGEST_LENGTH];

	if (pg_cryptohash_init(state) < 0 ||
		pg_cryptohash_update(state, (const uint8 *) TG_VERSION, sizeof(TG_VERSION)) < 0 ||
		pg_cryptohash_update(state, (const uint8 *) key, strlen(key)) < 0 ||
		pg_cryptohash_final(state, digest, sizeof(digest)) < 0)
		elog(ERROR, "could not hash the key of shared weights: %s", pg_cryptohash_error(state));
	pg_cryptohash_free(state);
	strcpy(path, FOLDER "/" PREFIX);
	path += strlen(path);
	path[hex_encode((const char *) digest, sizeof(digest), path)] = '\0';
}

/* From here on, even a half-written file goes when the current memory context does. */
static Mapping *
mapping_create(const char *key)
{
	static bool exit_is_hooked = false;
	Mapping *mapping = palloc0(sizeof(Mapping));

	if (!exit_is_hooked)
	{
		on_proc_exit(release_all, (Datum) 0);
		exit_is_hooked = true;
	}
	name_file(mapping->path, key);
	mapping->callback = (MemoryContextCallback){release, mapping};
	dlist_push_head(&mappings, &mapping->link);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &mapping->callback);
	return mapping;
}

/* 0 unless the file is complete. */
static uint64
complete_size(int file)
{
	struct stat status;
	uint64 size;

	if (pread(file, &size, sizeof(size), 0) != sizeof(size) || fstat(file, &status) != 0)
		return 0;
	return FILE_SIZE(size) == (uint64) status.st_size ? size : 0;
}

static uint64
bytes_in_folder(void)
{
	DIR *folder = AllocateDir(FOLDER);
	struct dirent *entry;
	struct stat status;
	uint64 total = 0;

	while ((entry = ReadDir(folder, FOLDER)) != NULL)
		if (strncmp(entry->d_name, PREFIX, strlen(PREFIX)) == 0 &&
			fstatat(dirfd(folder), entry->d_name, &status, 0) == 0)
			total += status.st_size;
	FreeDir(folder);
	return total;
}

/* The file takes its length before the folder is measured, so that writers count each other. */
static bool
write_block(int file, uint64 size, TgSharedReadFn read, const void *argument)
{
	MemoryContext work;
	MemoryContext caller;
	size_t done = 0;

	if (ftruncate(file, FILE_SIZE(size)) != 0 || bytes_in_folder() > (uint64) tg_shared_size * 1024)
		return false;
	work = AllocSetContextCreate(CurrentMemoryContext, "tgraph sharing", ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(work);
	while (done < size)
	{
		size_t count;
		const void *bytes = read(argument, done, &count);

		CHECK_FOR_INTERRUPTS();
		if (pwrite(file, bytes, count, DATA_OFFSET + done) != (ssize_t) count)
			break;
		done += count;
		MemoryContextReset(work);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(work);
	return done == size && pwrite(file, &size, sizeof(size), 0) == sizeof(size);
}

static Outcome
map_file(Mapping *mapping, int file, size_t size, TgSharedReadFn read, const void *argument)
{
	struct stat status;
	char *base;

	if (read != NULL && flock(file, LOCK_EX | LOCK_NB) == 0 && complete_size(file) == 0)
	{
		if (fstat(file, &status) == 0 && status.st_nlink == 0)
			return BUSY;
		if (!write_block(file, size, read, argument))
		{
			unlink(mapping->path);
			return UNAVAILABLE;
		}
	}
	if (flock(file, LOCK_SH | LOCK_NB) != 0)
		return errno == EWOULDBLOCK ? BUSY : UNAVAILABLE;
	mapping->block.size = complete_size(file);
	if (mapping->block.size == 0)
		return read != NULL ? BUSY : UNAVAILABLE;
	if (read != NULL && mapping->block.size != size)
		return UNAVAILABLE;
	base = mmap(NULL, FILE_SIZE(mapping->block.size), PROT_READ, MAP_SHARED, file, 0);
	if (base == MAP_FAILED)
		return UNAVAILABLE;
	mapping->block.bytes = base + DATA_OFFSET;
	return MAPPED;
}

static Outcome
try_mapping(Mapping *mapping, size_t size, TgSharedReadFn read, const void *argument)
{
	int file = OpenTransientFile(mapping->path, read != NULL ? O_RDWR | O_CREAT : O_RDONLY);
	volatile Outcome outcome = UNAVAILABLE;

	if (file < 0)
		return UNAVAILABLE;

	/* Others must not wait for the end of a transaction that has failed. */
	PG_TRY();
	{
		outcome = map_file(mapping, file, size, read, argument);
	}
	PG_FINALLY();
	{
		CloseTransientFile(file);
	}
	PG_END_TRY();
	return outcome;
}

const TgShared *
tg_shared_publish(const char *key, size_t size, TgSharedReadFn read, const void *argument)
{
	Mapping *mapping;

	if (tg_shared_size == 0)
		return NULL;
	mapping = mapping_create(key);
	if (read != NULL)
		(void) MakePGDirectory(FOLDER);
	for (int poll = 0; poll < MAX_POLLS; poll++)
	{
		Outcome outcome = try_mapping(mapping, size, read, argument);

		if (outcome != BUSY)
			return outcome == MAPPED ? &mapping->block : NULL;
		CHECK_FOR_INTERRUPTS();
		pg_usleep(POLL_MICROSECONDS);
	}
	return NULL;
}

const TgShared *
tg_shared_find(const char *key)
{
	return tg_shared_publish(key, 0, NULL, NULL);
}

void
tg_shared_rest(const TgShared *block)
{
	(void) madvise(base_of(block), FILE_SIZE(block->size), MADV_DONTNEED);
}
