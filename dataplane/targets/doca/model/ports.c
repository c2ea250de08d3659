/* The library's start and end, and ports. */
#include "model.h"

PLAIN(doca_flow_cfg_create, (struct doca_flow_cfg **c), *c = make(sizeof **c))
PLAIN(doca_flow_cfg_destroy, (struct doca_flow_cfg *c), unmake(c))
PLAIN(doca_flow_cfg_set_pipe_queues, (struct doca_flow_cfg *c, uint16_t count), c->queues = count)
PLAIN(doca_flow_cfg_set_queue_depth, (struct doca_flow_cfg *c, uint32_t depth), c->depth = depth)
PLAIN(doca_flow_cfg_set_mode_args, (struct doca_flow_cfg *c, const char *mode),
      c->is_expert_switch = !strcmp(mode, "switch,hws,expert"))
PLAIN(doca_flow_cfg_set_cb_entry_process, (struct doca_flow_cfg *c, doca_flow_entry_process_cb f), c->callback = f)
PLAIN(doca_flow_cfg_set_resource_mode, (struct doca_flow_cfg *c, enum doca_flow_resource_mode mode),
      c->has_port_resources = mode == DOCA_FLOW_RESOURCE_MODE_PORT)
PLAIN(doca_flow_port_cfg_create, (struct doca_flow_port_cfg **c), *c = make(sizeof **c); (*c)->number = -1)
PLAIN(doca_flow_port_cfg_destroy, (struct doca_flow_port_cfg *c), unmake(c))
PLAIN(doca_flow_port_cfg_set_port_id, (struct doca_flow_port_cfg *c, uint16_t number), c->number = number)
PLAIN(doca_flow_port_cfg_set_dev, (struct doca_flow_port_cfg *c, struct doca_dev *device), c->function = &device->own)
PLAIN(doca_flow_port_cfg_set_dev_rep, (struct doca_flow_port_cfg *c, struct doca_dev_rep *rep), c->function = &rep->own)
PLAIN(doca_flow_port_cfg_set_devargs, (struct doca_flow_port_cfg *c, const char *arguments),
      REQUIRE(c && !strcmp(arguments, "th_win_us=0"), "the model knows one argument"))
PLAIN(doca_flow_port_cfg_set_actions_mem_size, (struct doca_flow_port_cfg *c, uint32_t size), c->action_bytes = size)
PLAIN(doca_flow_port_cfg_set_service_threads_cycle, (struct doca_flow_port_cfg *c, uint32_t ms),
      REQUIRE(c && ms, "the cycle is not 0"))
PLAIN(doca_flow_port_cfg_set_nr_resources, (struct doca_flow_port_cfg *c, enum doca_flow_resource kind, uint32_t count),
      c->resources[kind] = count)

doca_error_t doca_flow_init(struct doca_flow_cfg *config)
{
	REQUIRE(!model.was_initialised, "the library is initialised once in a process");
	REQUIRE(model.has_log, "without the SDK's log backend, no failure would have a cause");
	REQUIRE(config->is_expert_switch, "an uplink in DPU mode is a representor, and needs switch mode");
	REQUIRE(config->has_port_resources, "the model has resources by port");
	REQUIRE(config->queues && config->depth && config->callback, "queues, their depth and a callback are needed");
	model.config = *config;
	model.is_initialised = model.was_initialised = true;
	return DOCA_SUCCESS;
}

void doca_flow_destroy(void)
{
	if (!model.is_initialised || model.ports[0])
		complain(__func__, "it follows doca_flow_init, and the stop of every port");
	model.is_initialised = false;
}

doca_error_t doca_flow_port_start(const struct doca_flow_port_cfg *config, struct doca_flow_port **port)
{
	LOCK;
	REQUIRE(model.is_initialised, "doca_flow_init comes first");
	REQUIRE(config->function && !config->function->users, "a port needs a device of its own");
	REQUIRE(config->function->id >= 0, "a port's queues are DPDK's, so DPDK probes it first");
	REQUIRE(config->number == config->function->id, "a port has the id that DPDK gave it");
	REQUIRE(config->number == 0 || model.ports[0], "the switch manager starts first");
	REQUIRE(!has_started_queues || has_started_queues(model.config.queues), "DPDK starts the manager's queues first");
	*port = model.ports[config->number] = make(sizeof **port);
	(*port)->config = *config;
	(*port)->last_waiting = &(*port)->waiting;
	config->function->users++;
	return DOCA_SUCCESS;
}

struct doca_flow_port *doca_flow_port_switch_get(const struct doca_flow_port *port)
{
	return port ? model.ports[0] : NULL;
}

doca_error_t doca_flow_port_stop(struct doca_flow_port *port)
{
	LOCK;
	REQUIRE(!model.ports[0]->pipes, "the pipes are flushed first");
	REQUIRE(port->config.number || !(model.ports[1] || model.ports[2]), "the switch manager stops last");
	port->config.function->users--;
	model.ports[port->config.number] = NULL;
	unmake(port);
	return DOCA_SUCCESS;
}
