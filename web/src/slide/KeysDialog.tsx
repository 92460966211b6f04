import { Dialog } from "../ui/Dialog";

const KEYS: [keys: string[], action: string][] = [
  [["H"], "Hold to see the bare tissue"],
  [["F", "Shift F"], "Next or previous lesion or suspect place"],
  [["N", "P"], "Next or previous tile or region of the gallery"],
  [["S"], "Find tiles like the chosen tile or region"],
  [["D"], "Draw a region: to find tiles like it, to light it on the map, or as a correction"],
  [["T"], "Measure a length with the ruler"],
  [["Esc"], "Let go of the chosen tile or region, and of the ruler"],
  [["L", "Shift L"], "Next or previous layer"],
  [["B"], "All branches side by side, and back"],
  [["M"], "The map of tiles by their features, and back"],
  [["V"], "Two analyses side by side, and back"],
  [["C"], "Correct this slide, and back"],
  [["A", "R", "U"], "While correcting: accept or reject the chosen tile, or mark it unsure"],
  [["Z"], "While correcting: undo"],
  [["J", "K"], "Next or previous slide of the list"],
  [["←", "↑", "↓", "→"], "Pan, while the slide has the focus"],
  [["+", "−", "0"], "Zoom in, out, or to the whole slide, likewise"],
  [["Enter"], "Choose the tile in the middle, likewise"],
  [["?"], "This list"],
];

export function KeysDialog({ onClose }: { onClose: () => void }) {
  return (
    <Dialog title="Keyboard shortcuts" onClose={onClose}>
      <dl class="keys">
        {KEYS.map(([keys, action]) => (
          <div key={action}>
            <dt>
              {keys.map((key) => (
                <kbd key={key}>{key}</kbd>
              ))}
            </dt>
            <dd>{action}</dd>
          </div>
        ))}
      </dl>
    </Dialog>
  );
}
