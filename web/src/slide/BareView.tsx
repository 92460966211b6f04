import type { PixelSize } from "../api/results";
import { useResource } from "../api/useResource";
import { useCamera } from "../stage/camera";
import { ScaleBar } from "../stage/ScaleBar";
import { Stage } from "../stage/Stage";
import { ZoomControls } from "../stage/ZoomControls";

/** A slide that has no result, or none yet. */
export function BareView({ slideId }: { slideId: string }) {
  const camera = useCamera();
  const pixelSize = useResource<{ pixel_size: PixelSize | null }>(`slides/${slideId}/info`).data?.pixel_size;
  const mpp = pixelSize?.x_um;
  return (
    <div class="workspace">
      <Stage slideId={slideId} label="The slide" camera={camera} scene={null} pixelSize={pixelSize} isMain>
        <ScaleBar camera={camera} mpp={mpp} />
        <ZoomControls camera={camera} mpp={mpp} />
      </Stage>
    </div>
  );
}
