/* The library and its ports, in switch mode, as in NVIDIA's application bifurcated_driver_model. */
#include "driver.h"

enum { COUNTER_CYCLE_MS = 100, SPARE_COUNTERS = 128, SPARE_ACTION_BYTES = 1024, RSS_FOR_A_PORT = 3 };

/* Once in a process. In expert mode, what the cores send goes through the egress pipes too. */
static bool initialise(struct lateen_driver *driver)
{
	struct doca_flow_cfg *config;
	bool ok = true;

	if (!TRY(doca_flow_cfg_create(&config)))
		return false;
	TRY(doca_flow_cfg_set_pipe_queues(config, PORTS * driver->shared->queues));
	TRY(doca_flow_cfg_set_queue_depth(config, QUEUE_DEPTH));
	TRY(doca_flow_cfg_set_mode_args(config, "switch,hws,expert"));
	TRY(doca_flow_cfg_set_resource_mode(config, DOCA_FLOW_RESOURCE_MODE_PORT));
	TRY(doca_flow_cfg_set_cb_entry_process(config, on_completion));
	TRY(doca_flow_init(config));
	doca_flow_cfg_destroy(config);
	return driver->is_initialised = ok;
}

static bool reserve(struct lateen_driver *driver, struct doca_flow_port_cfg *config)
{
	word room = driver->layout.room, meters = 0, tunnels = 0;
	word action_bytes = PARTS * room * DOCA_FLOW_MAX_ENTRY_ACTIONS_MEM_SIZE + SPARE_ACTION_BYTES;
	bool ok = true;

	for (enum kind kind = 0; kind < KINDS; kind++) {
		meters = driver->layout.pipes[kind].polices ? room : meters;
		tunnels = driver->layout.pipes[kind].wraps ? room : tunnels;
	}
	TRY(doca_flow_port_cfg_set_actions_mem_size(config, (word)1 << least(bit_length(action_bytes), 31)));
	TRY(doca_flow_port_cfg_set_service_threads_cycle(config, COUNTER_CYCLE_MS));
	TRY(doca_flow_port_cfg_set_nr_resources(config, DOCA_FLOW_RESOURCE_COUNTER, room + SPARE_COUNTERS));
	TRY(doca_flow_port_cfg_set_nr_resources(config, DOCA_FLOW_RESOURCE_METER, meters));
	TRY(doca_flow_port_cfg_set_nr_resources(config, DOCA_FLOW_RESOURCE_ENCAP, tunnels));
	return TRY(doca_flow_port_cfg_set_nr_resources(config, DOCA_FLOW_RESOURCE_RSS, PORTS * RSS_FOR_A_PORT));
}

static bool start_port(struct lateen_driver *driver, uint16_t id, struct doca_dev_rep *representor)
{
	struct doca_flow_port_cfg *config;
	bool ok = true;

	if (!TRY(doca_flow_port_cfg_create(&config)))
		return false;
	TRY(doca_flow_port_cfg_set_port_id(config, id));
	if (representor) {
		TRY(doca_flow_port_cfg_set_dev_rep(config, representor));
	} else {
		TRY(doca_flow_port_cfg_set_dev(config, driver->uplink));
		TRY(doca_flow_port_cfg_set_devargs(config, "th_win_us=0"));
	}
	ok = ok && reserve(driver, config);
	TRY(doca_flow_port_start(config, &driver->started[id]));
	doca_flow_port_cfg_destroy(config);
	return ok;
}

bool start_ports(struct lateen_driver *driver)
{
	bool ok = (driver->is_initialised || initialise(driver)) && start_port(driver, 0, NULL);

	driver->has_failed = false;
	for (struct port *port = driver->ports; port < driver->ports + PORTS; port++)
		ok = ok && (!port->representor || start_port(driver, port->id, port->representor));
	driver->manager = ok ? doca_flow_port_switch_get(driver->started[0]) : NULL;
	ok = ok && build_pipes(driver);
	if (!ok)
		stop_ports(driver);
	driver->shared->is_up = ok;
	return ok;
}

/* The uplink's port manages the switch, so it stops last. */
void stop_ports(struct lateen_driver *driver)
{
	for (unsigned id = PORTS + 1; id--;)
		if (driver->started[id])
			doca_flow_port_pipes_flush(driver->started[id]);
	for (unsigned id = PORTS + 1; id--; driver->started[id] = NULL)
		if (driver->started[id])
			doca_flow_port_stop(driver->started[id]);
	for (struct port *port = driver->ports; port < driver->ports + PORTS; port++)
		*port = (struct port){.representor = port->representor, .id = port->id};
	driver->exits = driver->tunnels = NULL;
	driver->shared->is_up = driver->shared->refused = driver->outstanding = 0;
	for (word number = 0; number < driver->extent; number++)
		if (driver->rules[number].is_used)
			release(&driver->rules[number]);
	for (; driver->due; driver->due = driver->due->next_due)
		driver->due->is_due = false;
	driver->last_due = &driver->due;
}
