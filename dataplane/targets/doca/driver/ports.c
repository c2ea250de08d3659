/* Devices, the library and its ports: a bump in the wire, in DOCA Flow's VNF mode. */
#include <stdio.h>

#include "driver.h"

enum { COUNTER_CYCLE_MS = 100, SPARE_COUNTERS = 128, SPARE_ACTION_BYTES = 1024 };

bool failed(struct lateen_driver *driver, doca_error_t result, const char *what)
{
	if (result != DOCA_SUCCESS)
		snprintf(driver->host->problem, sizeof driver->host->problem, "%.*s: %s",
			 (int)strcspn(what, "("), what, doca_error_get_descr(result));
	return result != DOCA_SUCCESS;
}

bool open_device(struct lateen_driver *driver, struct port *port, const char *name)
{
	struct doca_devinfo **devices;
	uint32_t count;
	bool ok = true;

	if (!TRY(doca_devinfo_create_list(&devices, &count)))
		return false;
	for (uint32_t number = 0; ok && number < count && !port->device; number++) {
		char own[DOCA_DEVINFO_IFACE_NAME_SIZE] = "";

		if (doca_devinfo_get_iface_name(devices[number], own, sizeof own) == DOCA_SUCCESS &&
		    strcmp(own, name) == 0)
			TRY(doca_dev_open(devices[number], &port->device));
	}
	doca_devinfo_destroy_list(devices);
	if (ok && !port->device)
		snprintf(driver->host->problem, sizeof driver->host->problem,
			 "there is no DOCA device whose interface is %s", name);
	return port->device != NULL;
}

static bool initialise(struct lateen_driver *driver)
{
	struct doca_flow_cfg *config;
	bool ok = true;

	if (!TRY(doca_flow_cfg_create(&config)))
		return false;
	TRY(doca_flow_cfg_set_pipe_queues(config, QUEUE + 1));
	TRY(doca_flow_cfg_set_queue_depth(config, QUEUE_DEPTH));
	TRY(doca_flow_cfg_set_mode_args(config, "vnf,hws"));
	TRY(doca_flow_cfg_set_resource_mode(config, DOCA_FLOW_RESOURCE_MODE_PORT));
	TRY(doca_flow_cfg_set_cb_entry_process(config, on_completion));
	TRY(doca_flow_init(config));
	doca_flow_cfg_destroy(config);
	return driver->is_initialised = ok;
}

static bool start_port(struct lateen_driver *driver, unsigned number)
{
	struct port *port = &driver->ports[number];
	struct doca_flow_port_cfg *config;
	/* A port has its own rules' entries, and the other port's tunnels. */
	word action_bytes = PARTS * driver->room * DOCA_FLOW_MAX_ENTRY_ACTIONS_MEM_SIZE + SPARE_ACTION_BYTES;
	bool ok = true, polices = false;

	for (enum kind kind = 0; kind < KINDS; kind++)
		polices |= lateen_nf.pipes[kind].polices;
	if (!TRY(doca_flow_port_cfg_create(&config)))
		return false;
	TRY(doca_flow_port_cfg_set_port_id(config, number));
	TRY(doca_flow_port_cfg_set_dev(config, port->device));
	TRY(doca_flow_port_cfg_set_actions_mem_size(config, (word)1 << least(bit_length(action_bytes), 31)));
	TRY(doca_flow_port_cfg_set_service_threads_cycle(config, COUNTER_CYCLE_MS));
	TRY(doca_flow_port_cfg_set_nr_resources(config, DOCA_FLOW_RESOURCE_COUNTER, driver->room + SPARE_COUNTERS));
	TRY(doca_flow_port_cfg_set_nr_resources(config, DOCA_FLOW_RESOURCE_METER, polices ? driver->room : 0));
	TRY(doca_flow_port_start(config, &port->port));
	doca_flow_port_cfg_destroy(config);
	return ok;
}

bool start_ports(struct lateen_driver *driver)
{
	bool ok = initialise(driver) && start_port(driver, 0) && start_port(driver, 1);

	driver->has_failed = false;
	for (unsigned number = 0; number < PORTS; number++)
		TRY(doca_flow_port_pair(driver->ports[number].port, driver->ports[number ^ 1].port));
	for (unsigned number = 0; number < PORTS; number++)
		ok = ok && build_pipes(driver, number);
	if (!ok)
		stop_ports(driver);
	return driver->is_up = ok;
}

/* With no pipes, every packet goes to the kernel, and so to the host. */
void stop_ports(struct lateen_driver *driver)
{
	for (unsigned number = PORTS; number--;)
		if (driver->ports[number].port)
			doca_flow_port_pipes_flush(driver->ports[number].port);
	for (unsigned number = PORTS; number--;) {
		struct port *port = &driver->ports[number];

		if (port->port)
			doca_flow_port_stop(port->port);
		*port = (struct port){.device = port->device};
	}
	if (driver->is_initialised)
		doca_flow_destroy();
	driver->is_initialised = driver->is_up = false;
	for (word number = 0; number < driver->extent; number++)
		if (driver->rules[number].is_used)
			release(&driver->rules[number]);
	for (; driver->due; driver->due = driver->due->next_due)
		driver->due->is_due = false;
	driver->last_due = &driver->due;
}
