/*
 * The model between live interfaces. A thread takes each frame through the pipes, and the switch
 * manager is a DPDK port made of rings.
 */
#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <poll.h>
#include <time.h>
#include <unistd.h>

#include <rte_eth_ring.h>
#include <rte_ethdev.h>
#include <rte_flow.h>

#include "model.h"
#include "pool.h"

enum { RING = 4096, MBUFS = 1 << 17, BURST = 64, LONGEST = 1 << 14, TAG = 4, SOCKET_BUFFER = 8 << 20 };

static struct rte_ring *received[MOST_QUEUES], *sent[MOST_QUEUES];
static struct rte_mempool *pool;
static struct pollfd wires[MODEL_PORTS];
static pthread_t thread;
static _Atomic bool is_running;
static int manager;

static void deliver(enum fate fate, const struct passage *passage)
{
	if (fate == SENT)
		send(wires[passage->exit].fd, passage->frame, passage->size, 0);
	struct rte_mbuf *mbuf = fate == TO_CORES ? copy_to_pool(pool, (char *)passage->frame, passage->size) : NULL;

	if (mbuf && rte_ring_enqueue(received[passage->exit], mbuf))
		rte_pktmbuf_free(mbuf);
}

static unsigned take_from_wire(unsigned id)
{
	static uint8_t buffer[TAG + LONGEST], wrapped[2 * LONGEST];
	struct { struct cmsghdr header; struct tpacket_auxdata told; } control;
	struct iovec part = {buffer + TAG, LONGEST};
	struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
	ssize_t size = recvmsg(wires[id].fd, &message, MSG_DONTWAIT);
	uint8_t *spare = wrapped;
	struct passage passage = {.frame = buffer + TAG, .size = size, .spare = &spare};

	if (size < ETH_HLEN || message.msg_flags & MSG_TRUNC)
		return size >= 0;
	/* The kernel has taken the tag out. */
	if (control.told.tp_status & TP_STATUS_VLAN_VALID) {
		uint16_t tag[2] = {htons(control.told.tp_vlan_tpid), htons(control.told.tp_vlan_tci)};

		passage.frame = memmove(buffer, passage.frame, 2 * ETH_ALEN), passage.size += TAG;
		memcpy(buffer + 2 * ETH_ALEN, tag, TAG);
	}
	deliver(receive(id, &passage), &passage);
	return 1;
}

static unsigned take_from_cores(struct rte_ring *ring)
{
	static uint8_t whole[LONGEST];
	struct rte_mbuf *mbufs[BURST];
	unsigned count = rte_ring_dequeue_burst(ring, (void **)mbufs, BURST, NULL);

	for (struct rte_mbuf **mbuf = mbufs; mbuf < mbufs + count; mbuf++) {
		struct passage passage = {.size = RTE_MIN((*mbuf)->pkt_len, sizeof whole)};

		passage.frame = (uint8_t *)rte_pktmbuf_read(*mbuf, 0, passage.size, whole);
		if ((*mbuf)->ol_flags & RTE_MBUF_DYNFLAG_TX_METADATA)
			deliver(send_from_cores(rte_flow_dynf_metadata_get(*mbuf), &passage), &passage);
		else
			complain(__func__, "a packet from the cores has no metadata");
	}
	rte_pktmbuf_free_bulk(mbufs, count);
	return count;
}

static void *run(void *unused)
{
	while (is_running) {
		unsigned moved = 0;
		struct timespec now;

		clock_gettime(CLOCK_MONOTONIC, &now);
		model.now = now.tv_sec * 1000000000 + now.tv_nsec;
		for (unsigned id = 0; id < MODEL_PORTS; id++)
			moved += wires[id].fd >= 0 && take_from_wire(id);
		for (unsigned queue = 0; queue < MOST_QUEUES; queue++)
			moved += take_from_cores(sent[queue]);
		if (!moved)
			poll(wires, MODEL_PORTS, 1);
	}
	return unused;
}

/* An uplink that is no port may have no interface. */
static int open_wire(const char *name)
{
	struct sockaddr_ll address = {AF_PACKET, htons(ETH_P_ALL), .sll_ifindex = name ? if_nametoindex(name) : 0};
	int wire = address.sll_ifindex ? socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0) : -1, on = 1, room = SOCKET_BUFFER;

	if (wire >= 0) {
		setsockopt(wire, SOL_PACKET, PACKET_IGNORE_OUTGOING, &on, sizeof on);
		setsockopt(wire, SOL_PACKET, PACKET_AUXDATA, &on, sizeof on);
		setsockopt(wire, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room);
		bind(wire, (struct sockaddr *)&address, sizeof address);
	}
	return wire;
}

doca_error_t open_interfaces(void)
{
	for (unsigned queue = 0; queue < 2 * MOST_QUEUES; queue++) {
		struct rte_ring **ring = queue < MOST_QUEUES ? &received[queue] : &sent[queue - MOST_QUEUES];
		char name[RTE_RING_NAMESIZE];

		snprintf(name, sizeof name, "switch%u", queue);
		if (!(*ring = rte_ring_create(name, RING, SOCKET_ID_ANY, 0)))
			return DOCA_ERROR_NO_MEMORY;
	}
	pool = make_pool("switch", MBUFS, SOCKET_ID_ANY);
	manager = rte_eth_from_rings("switch", received, MOST_QUEUES, sent, MOST_QUEUES, 0);
	for (unsigned id = 0; id < MODEL_PORTS; id++)
		wires[id] = (struct pollfd){open_wire(model.probed[id]), .events = POLLIN};
	is_running = pool && manager >= 0;
	is_running = is_running && pthread_create(&thread, NULL, run, NULL) == 0;
	return is_running ? DOCA_SUCCESS : DOCA_ERROR_DRIVER;
}

void close_interfaces(void)
{
	if (!is_running)
		return;
	is_running = false;
	pthread_join(thread, NULL);
	for (unsigned id = 0; id < MODEL_PORTS; id++)
		close(wires[id].fd);
}

bool has_started_queues(unsigned count)
{
	struct rte_eth_dev_info info;
	struct rte_eth_link link;

	return rte_eth_dev_info_get(manager, &info) == 0 && info.nb_rx_queues == count &&
	       rte_eth_link_get_nowait(manager, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}
