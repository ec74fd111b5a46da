#include "trace/format.h"

#include <zlib.h>
#include <zstd.h>

uint32_t chunk_checksum(const struct chunk_header *header)
{
	return crc32(0, (const Bytef *)header, offsetof(struct chunk_header, checksum));
}

GBytes *chunk_pack(struct chunk_header header, const void *payload, size_t size)
{
	size_t room = ZSTD_compressBound(size);
	char *chunk = g_malloc(sizeof(header) + room);
	ZSTD_CCtx *zstd = ZSTD_createCCtx();

	ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, 1);
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
	size_t stored = ZSTD_compress2(zstd, chunk + sizeof(header), room, payload, size);
	ZSTD_freeCCtx(zstd);
	if (ZSTD_isError(stored))
		g_error("zstd: %s", ZSTD_getErrorName(stored)); /* only when out of memory */

	memcpy(header.magic, CHUNK_MAGIC, sizeof(header.magic));
	header.stored_size = stored;
	header.raw_size = size;
	header.checksum = chunk_checksum(&header);
	memcpy(chunk, &header, sizeof(header));
	stored += sizeof(header);
	return g_bytes_new_take(g_realloc(chunk, stored), stored);
}
