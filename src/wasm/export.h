#ifndef DN_WASM_EXPORT_H
#define DN_WASM_EXPORT_H

// In place of a function's name where it is defined, lets JavaScript call it.
#define EXPORT(name) __attribute__((export_name(#name))) name

#endif
