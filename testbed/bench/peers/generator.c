/* A packet generator on DPDK, at both ends of a bump in the wire.
 *
 * A trace has the first 64 bytes of each frame, and the rest are zeros. Frames from 10.0.0.0/8 go in
 * at the inside port, and the others at the outside one.
 */
#include <stdbool.h>
#include <string.h>

#include <rte_cycles.h>
#include <rte_eal.h>

#include "ports.h"

#define ROW 64
#define BURST 32
/* A device that returns nothing for so many seconds has lost all that is under way. */
#define SILENCE 5
/* A numbered frame has its row in the last bytes of its source MAC address. */
#define NUMBER 8

/* As `Run` in generator.py. */
struct run {
    int64_t inside, outside;
    const uint8_t (*trace)[ROW];
    int64_t rows, first;
    /* It sends so many frames, for at most so long, at a rate, with at most so many under way. */
    int64_t count, nanoseconds, per_second, window;
    /* With either, frames are numbered. They get each one as it came back, and its delay. */
    uint8_t (*output)[ROW];
    int64_t *delays;
    /* `refused` frames found their port's queue full. They are tried again, unless it has a rate. */
    int64_t sent, refused, received, received_in_time, damaged, elapsed;
};

static struct rte_mempool *to_send, *to_receive;

int generator_start(int count, char **arguments)
{
    if (rte_eal_init(count, arguments) < 0)
        return -1;
    to_send = make_pool("send", 32767, SOCKET_ID_ANY);
    to_receive = make_pool("receive", 32767, SOCKET_ID_ANY);
    return 0;
}

int generator_open(const char *device)
{
    return open_port(device, to_receive);
}

static inline uint16_t length_of(const uint8_t *frame)
{
    return RTE_ETHER_HDR_LEN + (frame[16] << 8 | frame[17]);
}

static inline bool is_inside(const uint8_t *frame)
{
    return frame[26] == 10;
}

static void examine(struct run *run, struct rte_mbuf *mbuf, uint16_t port)
{
    static const uint8_t zeros[RTE_MBUF_DEFAULT_DATAROOM];
    uint8_t *frame = rte_pktmbuf_mtod(mbuf, uint8_t *);
    uint32_t row;
    memcpy(&row, frame + NUMBER, sizeof row);
    if (row >= run->rows || mbuf->data_len != length_of(run->trace[row]) ||
        port != (is_inside(run->trace[row]) ? run->outside : run->inside) ||
        memcmp(frame + ROW, zeros, mbuf->data_len - ROW)) {
        run->damaged++;
        return;
    }
    memcpy(frame + NUMBER, run->trace[row] + NUMBER, sizeof row);
    if (run->output)
        memcpy(run->output[row], frame, ROW);
    if (run->delays)
        run->delays[row] = (rte_rdtsc() - run->delays[row]) * 1000000000 / rte_get_tsc_hz();
}

static inline uint16_t receive(struct run *run, uint16_t port)
{
    struct rte_mbuf *mbufs[2 * BURST];
    uint16_t count = rte_eth_rx_burst(port, 0, mbufs, RTE_DIM(mbufs));
    for (uint16_t i = 0; i < count && (run->output || run->delays); i++)
        examine(run, mbufs[i], port);
    rte_pktmbuf_free_bulk(mbufs, count);
    run->received += count;
    return count;
}

/* Some frames in a row that go in at one port. Returns how many. */
static inline uint16_t prepare(struct run *run, int64_t row, int64_t most, struct rte_mbuf **mbufs)
{
    uint16_t count = 0;
    while (count < most && row + count < run->rows &&
           is_inside(run->trace[row + count]) == is_inside(run->trace[row]))
        count++;
    if (rte_pktmbuf_alloc_bulk(to_send, mbufs, count))
        return 0;
    for (uint32_t i = 0, number = row; i < count; i++, number++) {
        uint8_t *frame = rte_pktmbuf_mtod(mbufs[i], uint8_t *);
        rte_prefetch0(run->trace + number + 2 * BURST);
        memcpy(frame, run->trace[number], ROW);
        mbufs[i]->pkt_len = mbufs[i]->data_len = length_of(run->trace[number]);
        if (run->output || run->delays)
            memcpy(frame + NUMBER, &number, sizeof number);
        if (run->delays)
            run->delays[number] = rte_rdtsc();
    }
    return count;
}

void generator_play(struct run *run)
{
    struct rte_mbuf *mbufs[BURST];
    double hertz = rte_get_tsc_hz(), gap = run->per_second ? hertz / run->per_second : 0;
    uint64_t start = rte_rdtsc(), now = start, heard = start, end = start + run->nanoseconds * hertz / 1e9;
    double due = start;
    int64_t row = run->first, left = run->count;
    uint16_t count = 0, done = 0, port = 0;
    for (; (left || done < count) && now < end; now = rte_rdtsc()) {
        if (receive(run, run->inside) + receive(run, run->outside))
            heard = now;
        else if (now - heard > SILENCE * hertz)
            break;
        if (done == count) {
            /* Its own delays must not turn into bursts. */
            due = RTE_MAX(due, now - 2 * BURST * gap);
            int64_t most = RTE_MIN(RTE_MIN(left, BURST), run->window - run->sent + run->received);
            most = gap ? RTE_MIN(most, (int64_t)((now - due) / gap)) : most;
            port = is_inside(run->trace[row]) ? run->inside : run->outside;
            count = most > 0 ? prepare(run, row, most, mbufs) : 0, done = 0;
            row = (row + count) % run->rows, left -= count, due += count * gap;
        }
        uint16_t sent = count ? rte_eth_tx_burst(port, 0, mbufs + done, count - done) : 0;
        run->sent += sent, done += sent, run->refused += count - done;
        if (gap) {
            rte_pktmbuf_free_bulk(mbufs + done, count - done);
            done = count;
        }
    }
    rte_pktmbuf_free_bulk(mbufs + done, count - done);
    run->elapsed = (now - start) / hertz * 1e9, run->received_in_time = run->received;
    run->first = row;
    /* What is under way: a saturated device has dropped some, and a paused one may take a while. */
    double patience = hertz * (gap || run->output ? 1 : 0.02);
    for (start = now; run->received < run->sent && now - start < patience; now = rte_rdtsc())
        if (receive(run, run->inside) + receive(run, run->outside))
            start = now;
}
