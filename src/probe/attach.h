/* Joining a running process, and leaving it; see wire/attach.h. */
#pragma once

/* Puts Python's own calls back, if they were redirected. Under the main GIL's mutex. */
void attach_release(void);
