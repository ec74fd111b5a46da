/* How treadle instructs the probe: variables in the environment, which descendants inherit. */
#pragma once

/* Where to send rings: WIRE_NAME_SIZE characters of socket name, then WIRE_KEY_SIZE of key. */
#define WIRE_RECORDER_VARIABLE "TREADLE_RECORDER"
/* Microseconds; every new GIL starts with it. */
#define WIRE_INTERVAL_VARIABLE "TREADLE_SWITCH_INTERVAL"
/* How many seccomp filters treadle found harmless to the probe. A program may add more. */
#define WIRE_FILTERS_VARIABLE "TREADLE_FILTERS"
/* "fair" or "stock". */
#define WIRE_POLICY_VARIABLE "TREADLE_GIL"

enum {
	/* Anyone can list abstract sockets, so a ring counts only when it comes with the key. */
	WIRE_NAME_SIZE = 24,
	WIRE_KEY_SIZE = 16,
	/* Last come two characters: the clock, and whether to count ticks. */
	WIRE_CLOCK_AT = WIRE_NAME_SIZE + WIRE_KEY_SIZE,
	WIRE_TICKS_AT,
	WIRE_ADDRESS_SIZE,
};

enum {
	WIRE_CLOCK_CYCLES = 'c',
	WIRE_CLOCK_MONOTONIC = 'm',
	WIRE_TICKS_ON = 't',
	WIRE_TICKS_OFF = '-',
};
