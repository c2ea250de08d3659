/* The model's stand-in for the SDK's header: only what the driver uses, with the same names. */
#ifndef MODEL_DOCA_LOG_H
#define MODEL_DOCA_LOG_H

#include <stdint.h>
#include <stdio.h>

#include <doca_error.h>

enum doca_log_level { DOCA_LOG_LEVEL_WARNING = 40 };

struct doca_log_backend;

doca_error_t doca_log_backend_create_with_file_sdk(FILE *file, struct doca_log_backend **backend);
doca_error_t doca_log_backend_set_sdk_level(struct doca_log_backend *backend, uint32_t level);

#endif
