/* Devices, the library's start and end, and ports. */
#include <stdio.h>

#include "model.h"

struct controls doca_model = {.random = 1, .interfaces = {"p0", "p1"}};
struct model model;

struct doca_devinfo { unsigned number; };
struct doca_dev { unsigned number, users; };

doca_error_t complain(const char *function, const char *rule)
{
	if (!doca_model.complaint[0])
		snprintf(doca_model.complaint, sizeof doca_model.complaint, "%s: %s", function, rule);
	return DOCA_ERROR_INVALID_VALUE;
}

void *make(size_t size)
{
	void *object = calloc(1, size);

	if (!object)
		abort();
	doca_model.objects++;
	return object;
}

void unmake(void *object)
{
	doca_model.objects--;
	free(object);
}

const char *doca_error_get_descr(doca_error_t error)
{
	static const char *const texts[] = {"success", "try again", "invalid value", "no room", "timed out",
					    "the device failed"};

	return texts[error];
}

doca_error_t doca_devinfo_create_list(struct doca_devinfo ***list, uint32_t *count)
{
	static struct doca_devinfo devices[MODEL_PORTS] = {{0}, {1}};

	*list = make(MODEL_PORTS * sizeof **list);
	for (*count = 0; *count < MODEL_PORTS; ++*count)
		(*list)[*count] = &devices[*count];
	return DOCA_SUCCESS;
}

doca_error_t doca_devinfo_get_iface_name(const struct doca_devinfo *info, char *name, uint32_t size)
{
	REQUIRE(size >= DOCA_DEVINFO_IFACE_NAME_SIZE, "the buffer is too small");
	strcpy(name, doca_model.interfaces[info->number]);
	return DOCA_SUCCESS;
}

doca_error_t doca_dev_open(struct doca_devinfo *info, struct doca_dev **device)
{
	*device = make(sizeof **device);
	(*device)->number = info->number;
	return DOCA_SUCCESS;
}

doca_error_t doca_dev_close(struct doca_dev *device)
{
	REQUIRE(!device->users, "a port still uses the device");
	unmake(device);
	return DOCA_SUCCESS;
}

/* Calls that only keep a value, or free a configuration. */
#define PLAIN(name, parameters, effect) \
	doca_error_t name parameters \
	{ \
		effect; \
		return DOCA_SUCCESS; \
	}

PLAIN(doca_devinfo_destroy_list, (struct doca_devinfo **list), unmake(list))
PLAIN(doca_flow_cfg_create, (struct doca_flow_cfg **c), *c = make(sizeof **c))
PLAIN(doca_flow_cfg_destroy, (struct doca_flow_cfg *c), unmake(c))
PLAIN(doca_flow_cfg_set_pipe_queues, (struct doca_flow_cfg *c, uint16_t count), c->queues = count)
PLAIN(doca_flow_cfg_set_queue_depth, (struct doca_flow_cfg *c, uint32_t depth), c->depth = depth)
PLAIN(doca_flow_cfg_set_mode_args, (struct doca_flow_cfg *c, const char *mode), c->is_vnf = !strcmp(mode, "vnf,hws"))
PLAIN(doca_flow_cfg_set_cb_entry_process, (struct doca_flow_cfg *c, doca_flow_entry_process_cb f), c->callback = f)
PLAIN(doca_flow_cfg_set_resource_mode, (struct doca_flow_cfg *c, enum doca_flow_resource_mode mode),
      c->has_port_resources = mode == DOCA_FLOW_RESOURCE_MODE_PORT)
PLAIN(doca_flow_port_cfg_create, (struct doca_flow_port_cfg **c), *c = make(sizeof **c); (*c)->number = -1)
PLAIN(doca_flow_port_cfg_destroy, (struct doca_flow_port_cfg *c), unmake(c))
PLAIN(doca_flow_port_cfg_set_port_id, (struct doca_flow_port_cfg *c, uint16_t number), c->number = number)
PLAIN(doca_flow_port_cfg_set_dev, (struct doca_flow_port_cfg *c, struct doca_dev *device), c->device = device)
PLAIN(doca_flow_port_cfg_set_actions_mem_size, (struct doca_flow_port_cfg *c, uint32_t size), c->action_bytes = size)
PLAIN(doca_flow_port_cfg_set_service_threads_cycle, (struct doca_flow_port_cfg *c, uint32_t ms),
      REQUIRE(c && ms, "the cycle is not 0"))
PLAIN(doca_flow_port_cfg_set_nr_resources, (struct doca_flow_port_cfg *c, enum doca_flow_resource kind, uint32_t count),
      c->resources[kind] = count)

doca_error_t doca_flow_init(struct doca_flow_cfg *config)
{
	REQUIRE(!model.is_initialised, "the library is initialised already");
	REQUIRE(config->is_vnf && config->has_port_resources, "the model has VNF mode, with resources by port");
	REQUIRE(config->queues == 1 && config->depth && config->callback, "a queue, its depth and a callback are needed");
	model.config = *config;
	model.is_initialised = true;
	return DOCA_SUCCESS;
}

void doca_flow_destroy(void)
{
	if (!model.is_initialised || model.ports[0] || model.ports[1])
		complain(__func__, "it follows doca_flow_init, and the stop of every port");
	model.is_initialised = false;
}

doca_error_t doca_flow_port_start(const struct doca_flow_port_cfg *config, struct doca_flow_port **port)
{
	REQUIRE(model.is_initialised, "doca_flow_init comes first");
	REQUIRE(config->device && !config->device->users, "a port needs a device of its own");
	REQUIRE(config->number >= 0 && config->number < MODEL_PORTS && !model.ports[config->number],
		"a port needs an id of its own");
	*port = model.ports[config->number] = make(sizeof **port);
	(*port)->config = *config;
	(*port)->last_waiting = &(*port)->waiting;
	config->device->users++;
	return DOCA_SUCCESS;
}

doca_error_t doca_flow_port_pair(struct doca_flow_port *port, struct doca_flow_port *other)
{
	REQUIRE(port && other && port != other, "a pair is of two started ports");
	REQUIRE(!port->pipes, "ports are paired before they have pipes");
	port->pair = other;
	return DOCA_SUCCESS;
}

doca_error_t doca_flow_port_stop(struct doca_flow_port *port)
{
	REQUIRE(!port->pipes && !(port->pair && model.ports[!port->config.number] && port->pair->pipes),
		"the pipes of both ports are flushed first");
	port->config.device->users--;
	model.ports[port->config.number] = NULL;
	unmake(port);
	return DOCA_SUCCESS;
}

doca_error_t doca_flow_get_target(enum doca_flow_target_type type, struct doca_flow_target **target)
{
	REQUIRE(model.is_initialised && type == DOCA_FLOW_TARGET_KERNEL, "doca_flow_init comes first");
	*target = (struct doca_flow_target *)&model;
	return DOCA_SUCCESS;
}
