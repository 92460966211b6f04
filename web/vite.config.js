import { readFile } from "node:fs/promises";
import { defineConfig } from "vite";

/** Ships Swagger UI beside the viewer, so that the API docs work offline. */
const swaggerUi = {
  name: "swagger-ui",
  async generateBundle() {
    for (const name of ["swagger-ui-bundle.js", "swagger-ui.css"]) {
      const source = await readFile(new URL(import.meta.resolve(`swagger-ui-dist/${name}`)));
      this.emitFile({ type: "asset", fileName: `swagger/${name}`, source });
    }
  },
};

export default defineConfig({
  base: "./", // works under any path prefix
  plugins: [swaggerUi],
  build: {
    outDir: "../service/milscope_service/static",
    emptyOutDir: true,
    assetsInlineLimit: 0, // the content security policy allows no inlined font
    chunkSizeWarningLimit: 700,
    license: { fileName: "assets/licences.txt" },
  },
});
