// What is stored under a key opens only with that key. `close` puts bytes into a box. `open` gives them back, or null
// for another's box.
import { crc32 } from "./crc.js";

const labelled = (owner) => ({
  close: async (bytes) => ({ owner, bytes }),
  open: async (box) => (box.owner === owner ? box.bytes : null),
});

async function encrypted(secret) {
  const { subtle } = crypto;
  const encode = (text) => new TextEncoder().encode(text);
  // An operator may choose a key that can be guessed, so each guess is made slow.
  const stretching = { name: "PBKDF2", hash: "SHA-256", iterations: 100_000, salt: encode(`hdanet ${location.origin}`) };
  const material = await subtle.importKey("raw", encode(secret), "PBKDF2", false, ["deriveKey"]);
  const key = await subtle.deriveKey(stretching, material, { name: "AES-GCM", length: 256 }, false, ["encrypt", "decrypt"]);
  return {
    async close(bytes) {
      const iv = crypto.getRandomValues(new Uint8Array(12));
      return { iv, bytes: await subtle.encrypt({ name: "AES-GCM", iv }, key, bytes) };
    },
    open: async ({ iv, bytes }) => (iv ? subtle.decrypt({ name: "AES-GCM", iv }, key, bytes).catch(() => null) : null),
  };
}

/** Browsers withhold their ciphers on plain HTTP. There a box is only labelled, with the key's checksum. */
export async function sealOf(key) {
  if (!key) return labelled("anyone");
  return crypto.subtle ? encrypted(key) : labelled(await crc32(new Blob([key])));
}
