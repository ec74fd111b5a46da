#include "cpython/cpython.h"
#include "cpython/layout.h"

// clang-format off
static const struct cpy_layout layouts[] = {
	{
		.minor = 8, .state_interp = 16, .state_thread_id = 176, .state_frame = 24,
		.interp_builtins = 80, .gc_collecting = 544, .frame_back = 24, .frame_code = 32,
		.frame_builtins = 40, .frame_locals = 360, .frame_position = 104, .code_file = 104,
		.code_name = 112, .code_argument_count = 16, .code_first_line = 40,
		.code_lines = 120, .object_type = 8, .type_basicsize = 32, .type_flags = 168,
		.type_dictoffset = 288, .dict_keys = 32, .bytes_data = 32, .text_state = 32,
		.text_kind_shift = 2, .text_ascii_data = 48, .text_data = 72,
	},
	{
		.minor = 9, .state_interp = 16, .state_thread_id = 176, .state_frame = 24,
		.interp_builtins = 880, .gc_collecting = 816, .frame_back = 24, .frame_code = 32,
		.frame_builtins = 40, .frame_locals = 360, .frame_position = 104, .code_file = 104,
		.code_name = 112, .code_argument_count = 16, .code_first_line = 40,
		.code_lines = 120, .object_type = 8, .type_basicsize = 32, .type_flags = 168,
		.type_dictoffset = 288, .dict_keys = 32, .bytes_data = 32, .text_state = 32,
		.text_kind_shift = 2, .text_ascii_data = 48, .text_data = 72,
	},
	{
		.minor = 10, .state_interp = 16, .state_thread_id = 176, .state_frame = 24,
		.interp_builtins = 880, .gc_collecting = 816, .frame_back = 24, .frame_code = 32,
		.frame_builtins = 40, .frame_locals = 352, .frame_position = 96, .code_file = 104,
		.code_name = 112, .code_argument_count = 16, .code_first_line = 40,
		.code_lines = 120, .object_type = 8, .type_basicsize = 32, .type_flags = 168,
		.type_dictoffset = 288, .dict_keys = 32, .bytes_data = 32, .text_state = 32,
		.text_kind_shift = 2, .text_ascii_data = 48, .text_data = 72,
	},
	{
		.minor = 11, .state_interp = 16, .state_thread_id = 152, .state_frame = 56,
		.cframe_frame = 8, .interp_builtins = 912, .gc_collecting = 848, .frame_back = 48,
		.frame_builtins = 16, .frame_locals = 72, .frame_owner = 69, .frame_code = 32,
		.frame_position = 56, .code_file = 112, .code_name = 120, .code_argument_count = 56,
		.code_first_line = 72, .code_lines = 136, .code_bytecode = 184,
		.code_first_traceable = 168, .object_type = 8, .type_basicsize = 32,
		.type_flags = 168, .type_dictoffset = 288, .dict_keys = 32, .bytes_data = 32,
		.type_cached_keys = 872, .managed_dict = -24, .text_state = 32,
		.text_kind_shift = 2, .text_ascii_data = 48, .text_data = 72,
	},
	{
		.minor = 12, .state_interp = 16, .state_thread_id = 136, .state_frame = 56,
		.cframe_frame = 0, .interp_builtins = 360, .gc_collecting = 312, .frame_back = 8,
		.frame_builtins = 32, .frame_locals = 72, .frame_owner = 70, .frame_code = 0,
		.frame_position = 56, .code_file = 112, .code_name = 120, .code_argument_count = 52,
		.code_first_line = 68, .code_lines = 136, .code_bytecode = 192,
		.code_first_traceable = 176, .code_version = 92, .object_type = 8,
		.type_basicsize = 32, .type_flags = 168, .type_dictoffset = 288, .dict_keys = 32,
		.bytes_data = 32, .type_cached_keys = 880, .managed_dict = -24, .text_state = 32,
		.text_kind_shift = 2, .text_ascii_data = 40, .text_data = 56,
	},
	{
		.minor = 13, .state_interp = 16, .state_thread_id = 152, .state_frame = 72,
		.interp_builtins = 7648, .gc_collecting = 7600, .frame_back = 8,
		.frame_builtins = 32, .frame_locals = 72, .frame_owner = 70, .frame_code = 0,
		.frame_position = 56, .code_file = 112, .code_name = 120, .code_argument_count = 52,
		.code_first_line = 68, .code_lines = 136, .code_bytecode = 200,
		.code_first_traceable = 184, .code_version = 92, .object_type = 8,
		.type_basicsize = 32, .type_flags = 168, .type_dictoffset = 288, .dict_keys = 32,
		.bytes_data = 32, .type_cached_keys = 880, .managed_dict = -24, .text_state = 32,
		.text_kind_shift = 2, .text_ascii_data = 40, .text_data = 56,
	},
	{
		.minor = 14, .state_interp = 16, .state_thread_id = 152, .state_frame = 72,
		.interp_builtins = 7680, .gc_collecting = 7600, .frame_back = 8,
		.frame_builtins = 32, .frame_locals = 80, .frame_owner = 74, .frame_code = 0,
		.frame_position = 56, .code_file = 112, .code_name = 120, .code_argument_count = 52,
		.code_first_line = 68, .code_lines = 136, .code_bytecode = 208,
		.code_first_traceable = 192, .code_version = 92, .object_type = 8,
		.type_basicsize = 32, .type_flags = 168, .type_dictoffset = 288, .dict_keys = 32,
		.bytes_data = 32, .type_cached_keys = 880, .managed_dict = -24, .text_state = 32,
		.text_kind_shift = 2, .text_ascii_data = 40, .text_data = 56,
	},
	{
		.minor = 15, .state_interp = 16, .state_thread_id = 176, .state_frame = 72,
		.interp_builtins = 7584, .gc_collecting = 7512, .frame_back = 8,
		.frame_builtins = 32, .frame_locals = 80, .frame_owner = 74, .frame_code = 0,
		.frame_position = 56, .code_file = 112, .code_name = 120, .code_argument_count = 52,
		.code_first_line = 68, .code_lines = 136, .code_bytecode = 208,
		.code_first_traceable = 192, .code_version = 92, .object_type = 8,
		.type_basicsize = 32, .type_flags = 168, .type_dictoffset = 288, .dict_keys = 32,
		.bytes_data = 32, .type_cached_keys = 888, .managed_dict = -24, .text_state = 32,
		.text_kind_shift = 2, .text_ascii_data = 40, .text_data = 56,
	},
	{
		.minor = 13, .free_threaded = true, .state_interp = 16, .state_thread_id = 152,
		.state_frame = 72, .interp_builtins = 7656, .gc_collecting = 7600, .frame_back = 8,
		.frame_builtins = 32, .frame_locals = 72, .frame_owner = 70, .frame_code = 0,
		.frame_position = 56, .code_file = 128, .code_name = 136, .code_argument_count = 68,
		.code_first_line = 84, .code_lines = 152, .code_bytecode = 216,
		.code_first_traceable = 200, .code_version = 108, .object_type = 24,
		.type_basicsize = 48, .type_flags = 184, .type_dictoffset = 304, .dict_keys = 48,
		.bytes_data = 48, .type_cached_keys = 896, .managed_dict = -8, .text_state = 48,
		.text_kind_shift = 2, .text_ascii_data = 56, .text_data = 72,
	},
	{
		.minor = 14, .free_threaded = true, .state_interp = 16, .state_thread_id = 152,
		.state_frame = 72, .interp_builtins = 7704, .gc_collecting = 7600, .frame_back = 8,
		.frame_builtins = 32, .frame_locals = 80, .frame_owner = 78, .frame_code = 0,
		.frame_position = 56, .frame_tlbc_index = 72, .code_tlbc = 224, .code_file = 128,
		.code_name = 136, .code_argument_count = 68, .code_first_line = 84,
		.code_lines = 152, .code_bytecode = 232, .code_first_traceable = 208,
		.code_version = 108, .object_type = 24, .type_basicsize = 48, .type_flags = 184,
		.type_dictoffset = 304, .dict_keys = 48, .bytes_data = 48, .type_cached_keys = 896,
		.managed_dict = -8, .text_state = 48, .text_kind_shift = 8, .text_ascii_data = 56,
		.text_data = 72,
	},
};
// clang-format on

const struct cpy_layout *cpy_layout_find(unsigned major, unsigned minor, bool free_threaded)
{
	for (size_t i = 0; major == 3 && i < sizeof(layouts) / sizeof(*layouts); i++) {
		if (layouts[i].minor == minor && layouts[i].free_threaded == free_threaded)
			return &layouts[i];
	}
	return NULL;
}
