/* The model's stand-in for the SDK's header: only what the driver uses, with the same names. */
#ifndef MODEL_DOCA_ERROR_H
#define MODEL_DOCA_ERROR_H

typedef enum {
	DOCA_SUCCESS,
	DOCA_ERROR_AGAIN,
	DOCA_ERROR_INVALID_VALUE,
	DOCA_ERROR_NO_MEMORY,
	DOCA_ERROR_TIME_OUT,
	DOCA_ERROR_DRIVER,
} doca_error_t;

const char *doca_error_get_descr(doca_error_t error);

#endif
