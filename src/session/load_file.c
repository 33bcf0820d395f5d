// Loading from the file system. WebAssembly builds leave this file out.
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "session/engine.h"

enum { PIECE_BYTES = 1 << 16, PATH_BYTES = 4096 };

static bool write_file(dn_loader *loader, const char *path, uint8_t *piece, dn_error *error) {
    FILE *file = fopen(path, "rb");
    if (!file) return dn_fail(error, DN_IO_ERROR, "cannot open \"%s\": %s", path, strerror(errno));
    while (!feof(file) && !ferror(file) && !dn_failed(error)) {
        size_t size = fread(piece, 1, PIECE_BYTES, file);
        if (ferror(file))
            dn_fail(error, DN_IO_ERROR, "cannot read \"%s\": %s", path, strerror(errno));
        else
            dn_loader_write(loader, piece, size, error);
    }
    (void)fclose(file);
    return !dn_failed(error);
}

static bool find_beside(const char *model_path, const char *name, char *path, dn_error *error) {
    const char *slash = strrchr(model_path, '/');
    size_t folder = slash ? (size_t)(slash + 1 - model_path) : 0;
    if (folder + strlen(name) >= PATH_BYTES)
        return dn_fail(error, DN_IO_ERROR, "the path of \"%s\" is too long", name);
    memcpy(path, model_path, folder);
    memcpy(path + folder, name, strlen(name) + 1);
    return true;
}

dn_status dn_model_load_file(dn_engine *engine, const char *path, dn_model **model, dn_error *error) {
    dn_error spare;
    error = dn_error_begin(error, &spare);
    dn_loader *loader;
    *model = NULL;
    if (dn_loader_create(engine, &loader, error) != DN_OK) return error->status;

    uint8_t *piece = dn_alloc(engine->heap, PIECE_BYTES, error);
    char beside[PATH_BYTES];
    const char *next_file;
    for (const char *file = path; piece && write_file(loader, file, piece, error); file = beside)
        if (dn_loader_end_file(loader, &next_file, model, error) != DN_OK || !next_file ||
            !find_beside(path, next_file, beside, error))
            break;
    dn_free(piece);
    dn_loader_release(loader);
    return error->status;
}
