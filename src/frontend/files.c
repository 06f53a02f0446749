/*
 * files.c
 *	  The files that a model comes in.
 *
 * A model names its other files itself, so those names are never trusted: they must stay within
 * the folder as written, and again once links are resolved.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/fd.h"

#include "frontend/files.h"
#include "model/model.h"

#define MAX_FILES 10000
#define READ_CHUNK (4 * 1024 * 1024)

struct TgFileSet
{
	const char *folder; /* on the server, with links resolved; NULL if the client gave the files */
	List *candidates;
	List *files; /* those at hand */
	int64 bytes;
};

TgFileSet *
tg_files_create(void)
{
	return palloc0(sizeof(TgFileSet));
}

void
tg_files_reserve(TgFileSet *files, int64 size)
{
	if (size > TG_MAX_MODEL_BYTES - files->bytes)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("model is too large"),
				errdetail("Its files have at least %lld bytes, and the limit is %d MB.",
						  (long long) (files->bytes + size), TG_MAX_MODEL_BYTES / (1024 * 1024)));
	files->bytes += size;
}

static TG_NORETURN void
leaves_folder(const char *path)
{
	ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("path \"%s\" leads out of the model's folder", tg_name_text(path)),
			errhint("Keep a model's files in its folder, and not as links to other places."));
}

/* Windows' separators are taken too. */
static char *
normalise(const char *path)
{
	char *normal = pstrdup(path);

	for (char *next = normal; *next != '\0'; next++)
		if (*next == '\\')
			*next = '/';
	canonicalize_path(normal);
	if (normal[0] != '\0' && !path_is_relative_and_below_cwd(normal))
		leaves_folder(path);
	return normal;
}

static const TgFile *
find(const TgFileSet *files, const char *path)
{
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	foreach(cell, files->files)
		if (strcmp(((TgFile *) lfirst(cell))->path, path) == 0)
			return lfirst(cell);
	return NULL;
}

static const TgFile *
keep(TgFileSet *files, const char *path, const char *bytes, size_t size)
{
	TgFile *file = palloc(sizeof(TgFile));

	if (list_length(files->files) >= MAX_FILES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a model can have at most %d files", MAX_FILES));
	*file = (TgFile){path, bytes, size};
	files->files = lappend(files->files, file);
	return file;
}

void
tg_files_add(TgFileSet *files, const char *path, const char *bytes, size_t size)
{
	char *normal = normalise(path);

	if (find(files, normal) != NULL)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_FILE),
				errmsg("file \"%s\" is given twice", tg_name_text(path)));
	keep(files, normal, bytes, size);
	files->candidates = lappend(files->candidates, normal);
}

static TG_NORETURN void
cannot_read(const char *location)
{
	ereport(
		ERROR, errcode_for_file_access(), errmsg("could not read file \"%s\": %m", location),
		errhint(
			"The path is on the database server. Send a file of the client's with tgraph.import."));
}

/* Reads the server's file at location, as the set's file of this path. */
static const TgFile *
load(TgFileSet *files, const char *path, const char *location)
{
	/* Opening a named pipe would otherwise wait for a writer. */
	int descriptor = OpenTransientFile(location, O_RDONLY | O_NONBLOCK);
	struct stat status;
	size_t size = 0;
	char *bytes;

	if (descriptor < 0 || fstat(descriptor, &status) != 0)
		cannot_read(location);
	if (!S_ISREG(status.st_mode))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a regular file", location));
	tg_files_reserve(files, status.st_size);
	bytes = palloc(status.st_size);
	while (size < (size_t) status.st_size)
	{
		ssize_t got = read(descriptor, bytes + size, Min(status.st_size - size, READ_CHUNK));

		if (got < 0)
			cannot_read(location);
		if (got == 0)
			break;
		size += got;
		CHECK_FOR_INTERRUPTS();
	}
	CloseTransientFile(descriptor);
	return keep(files, path, bytes, size);
}

/* NULL, with errno set, if there is no such file. */
static char *
resolve_links(const char *location)
{
	return realpath(location, palloc(PATH_MAX));
}

/* Lists the folder's own files, and those where Hugging Face's repositories keep exports. */
static void
list_folder(TgFileSet *files, const char *prefix)
{
	char *location = psprintf("%s/%s", files->folder, prefix);
	DIR *folder = AllocateDir(location);
	struct dirent *entry;

	while ((entry = ReadDir(folder, location)) != NULL)
	{
		char *path = psprintf("%s%s", prefix, entry->d_name);
		struct stat status;

		CHECK_FOR_INTERRUPTS();
		if (!pg_verify_mbstr(PG_UTF8, path, strlen(path), true) ||
			stat(psprintf("%s/%s", files->folder, path), &status) != 0)
			continue;
		if (S_ISREG(status.st_mode))
			files->candidates = lappend(files->candidates, path);
		else if (S_ISDIR(status.st_mode) && strcmp(path, "onnx") == 0)
			list_folder(files, "onnx/");
	}
	FreeDir(folder);
}

TgFileSet *
tg_files_open(const char *path)
{
	TgFileSet *files = tg_files_create();
	char *folder = pstrdup(path);
	struct stat status;

	if (stat(path, &status) != 0)
		cannot_read(path);
	if (!S_ISDIR(status.st_mode))
		get_parent_directory(folder);
	files->folder = resolve_links(folder[0] ? folder : ".");
	if (files->folder == NULL)
		cannot_read(path);
	if (S_ISDIR(status.st_mode))
		list_folder(files, "");
	else
	{
		const char *name = last_dir_separator(path) ? last_dir_separator(path) + 1 : path;

		name = normalise(pg_server_to_any(name, strlen(name), PG_UTF8));
		load(files, name, path);
		files->candidates = list_make1(pstrdup(name));
	}
	return files;
}

List *
tg_files_candidates(const TgFileSet *files)
{
	return files->candidates;
}

const TgFile *
tg_files_get(TgFileSet *files, const char *path)
{
	const char *normal = normalise(path);
	const TgFile *file = find(files, normal);
	const char *location;

	if (file != NULL || files->folder == NULL)
		return file;
	location = resolve_links(psprintf("%s/%s", files->folder, normal));
	if (location == NULL && (errno == ENOENT || errno == ENOTDIR))
		return NULL;
	if (location == NULL)
		cannot_read(tg_name_text(path));
	if (strcmp(files->folder, "/") != 0 && !path_is_prefix_of_path(files->folder, location))
		leaves_folder(path);
	return load(files, normal, location);
}

const TgFile *
tg_import_sibling(TgImport *import, const char *path)
{
	char *folder = pstrdup(import->file->path);
	const TgFile *file;

	get_parent_directory(folder);
	path = normalise(path);
	file = tg_files_get(import->files, folder[0] ? psprintf("%s/%s", folder, path) : path);
	if (file != NULL)
		tg_file_refuse_pointer(file);
	return file;
}
