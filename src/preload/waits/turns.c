#include "preload/waits/turns.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/common/libc.h"
#include "preload/waits/stacks.h"

/* In readings of ring_clock(): 7 to 34 ms. */
#define LONG_TURN (UINT64_C(1) << 25)

enum {
	/* A client that connected during a long turn shows its data a few turns later. */
	LOOKS_AFTER_LONG_TURN = 4,
	SOCKETS_A_LOOK = 8,
};

bool turn_record_end(struct wait_lane *lane, uint64_t now, int fd, int timeout, uintptr_t caller)
{
	KEEP_ERRNO;
	struct lane_turns *turns = &lane->turns;

	if (turns->recorded_at && now - turns->recorded_at >= LONG_TURN)
		turns->looks_left = LOOKS_AFTER_LONG_TURN;
	bool follows = timeout || turns->looks_left;
	struct wait_record record = {
		.kind = follows ? WAIT_TURN_END : WAIT_NEXT_TURN,
		.number = timeout,
		.time = now,
		.stack = lane_stack(lane, lanes_own_state()),
		.address = caller,
		.object = turns->unrecorded,
	};
	turns->recorded_at = now;
	turns->fd = fd;
	turns->unrecorded = 0;
	return lane_put_paired(lane, &record, NULL) && follows;
}

/* The kernel knows when a TCP socket last got data. Every loop keeps the descriptor in `data`. */
static uint32_t longest_unread_ms(const struct epoll_event *events, int ready)
{
	uint32_t longest = 0;

	for (int i = 0; i < ready && i < SOCKETS_A_LOOK; i++) {
		struct tcp_info info;
		socklen_t size = sizeof(info);
		if (events[i].events & EPOLLIN &&
		    !syscall(SYS_getsockopt, events[i].data.fd, IPPROTO_TCP, TCP_INFO, &info,
		             &size) &&
		    info.tcpi_state == TCP_ESTABLISHED && info.tcpi_last_data_recv > longest)
			longest = info.tcpi_last_data_recv;
	}
	return longest;
}

void turn_begins(const struct epoll_event *events, int ready)
{
	KEEP_ERRNO;
	struct wait_lane *lane = lane_of_caller();
	struct wait_record record = { .kind = WAIT_TURN_BEGIN, .number = ready };

	if (!lane)
		return;
	if (lane->turns.looks_left) {
		lane->turns.looks_left--;
		record.object = longest_unread_ms(events, ready);
	}
	record.time = lane->turns.recorded_at = ring_clock(settings.cycles);
	lane_put_paired(lane, &record, NULL);
}
