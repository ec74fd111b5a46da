/*
 * The files as another process sees them. That process names them, so each is opened under its
 * root, with its user, groups and capabilities, and only if it is regular.
 *
 * The name may date from before the process gave up rights, or gained some by an exec. So a file
 * must be readable with every set of rights that the process has been seen to have.
 */
#pragma once

#include <stdbool.h>

struct file_view;

/* NULL when the process is gone or hidden. It holds a descriptor, and outlives the process. */
struct file_view *file_view_create(int pid);
void file_view_destroy(struct file_view *view);

/* Opens a file that is not empty, for reading; -1 when it cannot. */
int file_view_open(struct file_view *view, const char *path);
/* Notes the process's present root and rights. Opening does so too. */
void file_view_refresh(struct file_view *view);
