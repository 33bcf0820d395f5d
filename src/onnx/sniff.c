#include "onnx/sniff.h"

#include <stdbool.h>
#include <string.h>

static bool has(const uint8_t *head, size_t size, size_t at, const char *text) {
    return size >= at + strlen(text) && !memcmp(head + at, text, strlen(text));
}

static bool is_space(uint8_t c) {
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

const char *dn_sniff(const uint8_t *head, size_t size) {
    if (has(head, size, 4, "ORTM"))
        return "in onnxruntime's .ort format; use the .onnx file that it was made from";
    if (has(head, size, 4, "TFL3")) return "a TensorFlow Lite model";
    if (has(head, size, 0, "GGUF")) return "a GGUF model";
    if (has(head, size, 0, "\x1f\x8b"))
        return "a gzip file; unpack it, or serve it with Content-Encoding: gzip";
    if (has(head, size, 0, "PK\x03\x04")) return "a zip archive, perhaps a PyTorch checkpoint";

    size_t start = has(head, size, 0, "\xef\xbb\xbf") ? 3 : 0;
    while (start < size && is_space(head[start])) start++;
    if (has(head, size, start, "version https://git-lfs"))
        return "a Git LFS pointer; run `git lfs pull` to get the file";
    if (has(head, size, start, "<"))
        return "an HTML or XML page, probably a server's error page; check the address";
    if (has(head, size, start, "{")) return "JSON text, perhaps a server's error message";

    // A model soon has a tag or a length that is not a printable character.
    for (size_t i = start; i < size; i++)
        if (!is_space(head[i]) && (head[i] < ' ' || head[i] > '~')) return NULL;
    return "plain text, perhaps a server's error message";
}
