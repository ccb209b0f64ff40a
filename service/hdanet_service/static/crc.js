const TABLE = Int32Array.from({ length: 256 }, (_, value) => {
  for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? 0xedb88320 : 0);
  return value;
});

/** ZIP's CRC-32 of a blob, which is read piece by piece. */
export async function crc32(blob) {
  const reader = blob.stream().getReader();
  let crc = -1;
  for (let bytes; (bytes = (await reader.read()).value); ) {
    for (let at = 0; at < bytes.length; at++) crc = TABLE[(crc ^ bytes[at]) & 255] ^ (crc >>> 8);
  }
  return ~crc >>> 0;
}
