import { ImageOff } from "lucide-preact";
import { useState } from "preact/hooks";

/** A picture of tissue, or a placeholder where the slide cannot be decoded. */
export function Picture({ src }: { src: string }) {
  const [failed, setFailed] = useState<string>();
  return (
    <span class="picture">
      {failed === src ? (
        <ImageOff />
      ) : (
        <img key={src} src={src} alt="" loading="lazy" fetchpriority="low" onError={() => setFailed(src)} />
      )}
    </span>
  );
}
