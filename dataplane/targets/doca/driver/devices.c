/* Finding the uplink and its representors, and giving them to DPDK. */
#include <stdio.h>

#include <doca_dpdk.h>
#include <doca_log.h>

#include "driver.h"

/* Hardware steering, no default rule to the kernel, and metadata that crosses the switch. */
#define DEVICE_ARGUMENTS "dv_flow_en=2,fdb_def_rule_en=0,dv_xmeta_en=4"

bool failed(struct lateen_driver *driver, doca_error_t result, const char *what)
{
	if (result != DOCA_SUCCESS)
		snprintf(driver->shared->problem, sizeof driver->shared->problem, "%.*s: %s",
			 (int)strcspn(what, "("), what, doca_error_get_descr(result));
	return result != DOCA_SUCCESS;
}

/* Return how many of the ports it has. */
static unsigned open_representors(struct lateen_driver *driver)
{
	struct doca_devinfo_rep **listed;
	uint32_t count, found = 0;

	if (doca_devinfo_rep_create_list(driver->uplink, DOCA_DEVINFO_REP_FILTER_NET, &listed, &count) != DOCA_SUCCESS)
		return 0;
	for (uint32_t place = 0; place < count; place++) {
		char name[DOCA_DEVINFO_IFACE_NAME_SIZE] = "";

		doca_devinfo_rep_get_iface_name(listed[place], name, sizeof name);
		for (unsigned number = 0; number < PORTS; number++)
			if (strcmp(name, driver->shared->names[number]) == 0)
				found += doca_dev_rep_open(listed[place], &driver->ports[number].representor) == DOCA_SUCCESS;
	}
	doca_devinfo_rep_destroy_list(listed);
	return found;
}

static bool open_if_it_has_ports(struct lateen_driver *driver, struct doca_devinfo *device)
{
	char name[DOCA_DEVINFO_IFACE_NAME_SIZE] = "";
	unsigned found = 0;

	if (doca_dev_open(device, &driver->uplink) != DOCA_SUCCESS)
		return false;
	doca_devinfo_get_iface_name(device, name, sizeof name);
	for (unsigned number = 0; number < PORTS; number++)
		found += strcmp(name, driver->shared->names[number]) == 0;
	if (found + open_representors(driver) < PORTS)
		close_devices(driver);
	return driver->uplink != NULL;
}

bool open_devices(struct lateen_driver *driver)
{
	struct lateen_switch *shared = driver->shared;
	struct doca_dev_rep *representors[PORTS];
	struct doca_log_backend *log;
	struct doca_devinfo **devices;
	uint32_t count, place = 0;
	uint16_t ids = 0;
	bool ok = true;

	/* Without it, the SDK keeps the cause of each failure to itself. */
	TRY(doca_log_backend_create_with_file_sdk(stderr, &log));
	TRY(doca_log_backend_set_sdk_level(log, DOCA_LOG_LEVEL_WARNING));
	if (!TRY(doca_devinfo_create_list(&devices, &count)))
		return false;
	while (place < count && !open_if_it_has_ports(driver, devices[place]))
		place++;
	doca_devinfo_destroy_list(devices);
	if (!driver->uplink) {
		snprintf(shared->problem, sizeof shared->problem,
			 "no DOCA switch has both %s and %s. Give an uplink and one of its representors, "
			 "such as p0 and pf0hpf, or two representors", shared->names[0], shared->names[1]);
		return false;
	}
	for (struct port *port = driver->ports; port < driver->ports + PORTS; port++)
		if (port->representor)
			representors[ids] = port->representor, port->id = ++ids;
	return TRY(doca_dpdk_port_probe_with_representors(driver->uplink, DEVICE_ARGUMENTS, representors, ids));
}

void close_devices(struct lateen_driver *driver)
{
	for (struct port *port = driver->ports; port < driver->ports + PORTS; port++) {
		if (port->representor)
			doca_dev_rep_close(port->representor);
		port->representor = NULL;
	}
	if (driver->uplink)
		doca_dev_close(driver->uplink);
	driver->uplink = NULL;
}
