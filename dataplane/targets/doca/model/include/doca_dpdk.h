/* The model's stand-in for the SDK's header: only what the driver uses, with the same names. */
#ifndef MODEL_DOCA_DPDK_H
#define MODEL_DOCA_DPDK_H

#include <doca_dev.h>

doca_error_t doca_dpdk_port_probe_with_representors(struct doca_dev *device, const char *arguments,
						    struct doca_dev_rep **representors, uint16_t count);

#endif
