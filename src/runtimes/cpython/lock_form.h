/* What a bare lock belongs to. */
#pragma once

enum cpy_lock_form {
	CPY_OTHER,
	CPY_LOCK,
	CPY_RLOCK,
	CPY_SIMPLE_QUEUE,
	CPY_PROCESS_LOCK, /* multiprocessing's */
	CPY_PROCESS_SEMAPHORE,
};
