// Files on their way to a run, and from it to the disk.
import { button } from "./actions.js";
import { make } from "./dom.js";

function read(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () =>
      resolve({
        name: file.name,
        media_type: file.type || null,
        data: reader.result.split(",").at(-1),
      });
    reader.onerror = () => reject(new Error(`${file.name} can't be read.`));
    reader.readAsDataURL(file);
  });
}

export const readFiles = (input) => Promise.all([...input.files].map(read));

export const fromBase64 = (text) =>
  Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (each) =>
    each.charCodeAt(0),
  );

// As bytes of no type, so that the browser saves it and never shows it.
export function saveButton(label, name, getContent) {
  return button(
    label,
    () => {
      const href = URL.createObjectURL(
        new Blob([getContent()], { type: "application/octet-stream" }),
      );
      make("a", { href, download: name.split(/[\\/]/).at(-1) }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    },
    { class: "small" },
  );
}
