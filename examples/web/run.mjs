// Runs the model that export.py wrote on onnxruntime-web's WebAssembly engine, and checks it against plain JavaScript.
// In a browser, only the loading differs: pass the model's URL to InferenceSession.create.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import * as ort from "onnxruntime-web";

function orbit(n) {
  const path = [n];
  while (n !== 1) path.push((n = n % 2 === 0 ? n / 2 : 3 * n + 1));
  return path;
}

ort.env.wasm.numThreads = 1;
const session = await ort.InferenceSession.create(await readFile(process.argv[2] ?? "orbit.onnx"));

for (const [start, levels] of [[1, [0]], [6, [4, 9]], [27, [10, 100, 1000]]]) {
  const { path, shares } = await session.run({
    start: new ort.Tensor("int32", [start], []),
    levels: new ort.Tensor("float32", levels, [levels.length]),
  });
  const expected = orbit(start);
  assert.deepEqual([...path.data], expected);
  levels.forEach((level, position) => {
    const share = expected.filter((n) => n > level).length / expected.length;
    assert.ok(Math.abs(shares.data[position] - share) < 1e-6);
  });
  console.log(`From ${start}: ${path.data.length - 1} steps, up to ${Math.max(...path.data)}`);
}
