import type { LucideIcon } from "lucide-preact";

interface Props {
  icon: LucideIcon;
  label: string;
  disabled?: boolean;
  onClick: () => void;
}

export function IconButton({ icon: Icon, label, ...rest }: Props) {
  return (
    <button type="button" class="icon" aria-label={label} title={label} {...rest}>
      <Icon />
    </button>
  );
}
