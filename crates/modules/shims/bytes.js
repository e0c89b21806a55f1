// Buffer and the other ways between text and bytes, for embedded code.
/* global native */

const codes = (text) => Array.from({ length: text.length }, (_, index) => text.charCodeAt(index));
const letters = (bytes) => Array.from(bytes, (byte) => String.fromCharCode(byte)).join("");

const utf8 = { from: (text) => native.encode(text.toWellFormed()), to: native.decode };
const latin1 = { from: codes, to: letters };
const base64 = {
  from(text) {
    const plain = text.split("=")[0].replaceAll("-", "+").replaceAll("_", "/").replace(/[^A-Za-z0-9+/]/g, "");
    return native.fromBase64(plain.length % 4 === 1 ? plain.slice(0, -1) : plain);
  },
  to: native.toBase64,
};
const utf16le = {
  from: (text) => codes(text).flatMap((code) => [code & 255, code >> 8]),
  to: (bytes) => letters(Array.from({ length: bytes.length >> 1 }, (_, at) => bytes[2 * at] | (bytes[2 * at + 1] << 8))),
};
const ENCODINGS = new Map(
  Object.entries({
    utf8,
    latin1,
    binary: latin1,
    base64,
    utf16le,
    ucs2: utf16le,
    ascii: { from: codes, to: (bytes) => letters(Array.from(bytes, (byte) => byte & 127)) },
    base64url: {
      from: base64.from,
      to: (bytes) => base64.to(bytes).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", ""),
    },
    hex: {
      from: (text) => (/^(?:[0-9a-f]{2})*/i.exec(text)[0].match(/../g) ?? []).map((pair) => parseInt(pair, 16)),
      to: (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join(""),
    },
  }),
);

function encodingNamed(name = "utf8") {
  const encoding = ENCODINGS.get(String(name).toLowerCase().replace("-", ""));
  if (!encoding) throw new TypeError(`Unknown encoding: ${name}`);
  return encoding;
}

class Bytes extends Uint8Array {
  toString(encoding, start, end) {
    return encodingNamed(encoding).to(this.subarray(start, end));
  }

  toJSON() {
    return { type: "Buffer", data: [...this] };
  }

  slice(start, end) {
    return this.subarray(start, end);
  }

  equals(other) {
    return this.length === other.length && this.every((byte, index) => byte === other[index]);
  }

  indexOf(value, offset, encoding) {
    if (typeof value === "number") return super.indexOf(value, offset);
    return letters(this).indexOf(letters(Buffer.from(value, encoding)), offset < 0 ? this.length + offset : offset);
  }

  includes(value, offset, encoding) {
    return this.indexOf(value, offset, encoding) >= 0;
  }

  copy(target, targetStart = 0, start = 0, end = this.length) {
    const part = this.subarray(start, Math.min(end, start + target.length - targetStart));
    target.set(part, targetStart);
    return part.length;
  }
}

const NUMBERS = {
  UInt8: ["Uint8", 1],
  Int8: ["Int8", 1],
  UInt16: ["Uint16", 2],
  Int16: ["Int16", 2],
  UInt32: ["Uint32", 4],
  Int32: ["Int32", 4],
  BigUInt64: ["BigUint64", 8],
  BigInt64: ["BigInt64", 8],
  Float: ["Float32", 4],
  Double: ["Float64", 8],
};
for (const [name, [kind, size]] of Object.entries(NUMBERS)) {
  const view = (bytes) => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  for (const order of size === 1 ? [""] : ["BE", "LE"]) {
    Bytes.prototype[`read${name}${order}`] = function (offset = 0) {
      return view(this)[`get${kind}`](offset, order === "LE");
    };
    Bytes.prototype[`write${name}${order}`] = function (value, offset = 0) {
      view(this)[`set${kind}`](offset, value, order === "LE");
      return offset + size;
    };
  }
}

// Old code calls it with or without `new`.
function Buffer(value, encoding) {
  return typeof value === "number" ? Buffer.alloc(value) : Buffer.from(value, encoding);
}
Buffer.prototype = Bytes.prototype;
Object.assign(Buffer, {
  from(value, encoding, length) {
    if (typeof value === "string") return new Bytes(encodingNamed(encoding).from(value));
    if (value instanceof ArrayBuffer) return new Bytes(value, encoding, length);
    if (typeof value !== "object" || value === null) throw new TypeError("a Buffer is made of text or bytes");
    return new Bytes(value.type === "Buffer" ? value.data : value);
  },
  alloc(size, fill = 0, encoding) {
    if (typeof fill === "number") return new Bytes(size).fill(fill);
    const pattern = Buffer.from(fill, encoding);
    return new Bytes(size).map((_, index) => pattern[index % pattern.length]);
  },
  allocUnsafe: (size) => new Bytes(size),
  concat(parts, length = parts.reduce((sum, part) => sum + part.length, 0)) {
    const whole = new Bytes(length);
    parts.reduce((offset, part) => offset + Bytes.prototype.copy.call(part, whole, offset), 0);
    return whole;
  },
  isBuffer: (value) => value instanceof Bytes,
  byteLength: (value, encoding) => Buffer.from(value, encoding).length,
});

exports.Buffer = Buffer;
exports.TextEncoder = class TextEncoder {
  encode(text = "") {
    return utf8.from(String(text));
  }
};
exports.TextDecoder = class TextDecoder {
  constructor(label) {
    this.encoding = label;
  }

  decode(bytes) {
    return Buffer.from(bytes).toString(this.encoding).replace(/^\ufeff/, "");
  }
};
