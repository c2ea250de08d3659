/* The card: an uplink with two representors, and what the SDK has besides DOCA Flow. */
#include <doca_dpdk.h>
#include <doca_log.h>

#include "model.h"

/* mlx5 matches at most a jumbo tag. */
struct controls doca_model = {.widest_match = 44, .random = 1, .interfaces = {"p0", "pf0hpf", "pf0vf0"}};
struct model model = {.lock = PTHREAD_MUTEX_INITIALIZER};

struct doca_devinfo { unsigned place; };
struct doca_devinfo_rep { unsigned place; };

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

PLAIN(doca_log_backend_create_with_file_sdk, (FILE *file, struct doca_log_backend **backend),
      *backend = (struct doca_log_backend *)file)
PLAIN(doca_log_backend_set_sdk_level, (struct doca_log_backend *backend, uint32_t level),
      model.has_log = backend && level >= DOCA_LOG_LEVEL_WARNING)
PLAIN(doca_devinfo_destroy_list, (struct doca_devinfo **list), unmake(list))
PLAIN(doca_devinfo_rep_destroy_list, (struct doca_devinfo_rep **list), unmake(list))

doca_error_t doca_devinfo_create_list(struct doca_devinfo ***list, uint32_t *count)
{
	static struct doca_devinfo uplink;

	*list = make(sizeof **list);
	**list = &uplink, *count = 1;
	return DOCA_SUCCESS;
}

doca_error_t doca_devinfo_rep_create_list(struct doca_dev *device, int filter, struct doca_devinfo_rep ***list,
					  uint32_t *count)
{
	static struct doca_devinfo_rep representors[MODEL_PORTS - 1] = {{1}, {2}};

	REQUIRE(device && filter == DOCA_DEVINFO_REP_FILTER_NET, "the model lists an open device's network functions");
	*list = make((MODEL_PORTS - 1) * sizeof **list);
	for (*count = 0; *count < MODEL_PORTS - 1; ++*count)
		(*list)[*count] = &representors[*count];
	return DOCA_SUCCESS;
}

static doca_error_t get_name(unsigned place, char *name, uint32_t size)
{
	REQUIRE(size >= DOCA_DEVINFO_IFACE_NAME_SIZE, "the buffer is too small");
	strcpy(name, doca_model.interfaces[place]);
	return DOCA_SUCCESS;
}

doca_error_t doca_devinfo_get_iface_name(const struct doca_devinfo *info, char *name, uint32_t size)
{
	return get_name(info->place, name, size);
}

doca_error_t doca_devinfo_rep_get_iface_name(const struct doca_devinfo_rep *info, char *name, uint32_t size)
{
	return get_name(info->place, name, size);
}

static void *open_function(unsigned place)
{
	struct function opened = {.place = place, .id = -1};

	return memcpy(make(sizeof opened), &opened, sizeof opened);
}

static doca_error_t close_function(struct function *function)
{
	REQUIRE(!function->users, "a port still uses it");
	if (function->id == 0 && close_interfaces)
		close_interfaces();
	unmake(function);
	return DOCA_SUCCESS;
}

PLAIN(doca_dev_open, (struct doca_devinfo *info, struct doca_dev **device), *device = open_function(info->place))
PLAIN(doca_dev_rep_open, (struct doca_devinfo_rep *info, struct doca_dev_rep **rep), *rep = open_function(info->place))

doca_error_t doca_dev_close(struct doca_dev *device) { return close_function(&device->own); }
doca_error_t doca_dev_rep_close(struct doca_dev_rep *representor) { return close_function(&representor->own); }

doca_error_t doca_dpdk_port_probe_with_representors(struct doca_dev *device, const char *arguments,
						    struct doca_dev_rep **representors, uint16_t count)
{
	REQUIRE(strstr(arguments, "dv_flow_en=2"), "DOCA Flow needs hardware steering");
	REQUIRE(strstr(arguments, "fdb_def_rule_en=0"), "the default rule would take packets past the pipes");
	REQUIRE(strstr(arguments, "dv_xmeta_en=4"), "metadata would not cross the switch");
	REQUIRE(!model.probed[0] && count && count < MODEL_PORTS, "a switch is probed once, with its representors");
	for (uint16_t id = 0; id <= count; id++) {
		struct function *function = id ? &representors[id - 1]->own : &device->own;

		function->id = id;
		model.probed[id] = doca_model.interfaces[function->place];
	}
	return open_interfaces ? open_interfaces() : DOCA_SUCCESS;
}
