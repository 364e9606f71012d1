// Grafana's own types for the dashboard, and for each kind of panel that it uses.
import type * as schema from "@grafana/schema";
import type * as bars from "@grafana/schema/dist/esm/raw/composable/bargauge/panelcfg/x/BarGaugePanelCfg_types.gen";
import type * as stat from "@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as timeline from "@grafana/schema/dist/esm/raw/composable/statetimeline/panelcfg/x/StateTimelinePanelCfg_types.gen";
import type * as table from "@grafana/schema/dist/esm/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen";
import type * as graph from "@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";

// As a file holds it: enums are strings, and Grafana fills in whatever is left out.
type Saved<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]?: Saved<T[K]> } : T;

type Panel<Type, Options, Custom = never> = Omit<schema.Panel, "type" | "options" | "fieldConfig"> & {
  type: Type;
  options: Options;
  fieldConfig: {
    defaults: Omit<schema.FieldConfig, "custom"> & { custom: Custom };
    overrides: schema.FieldConfigSource["overrides"];
  };
};

export type Dashboard = Saved<
  Omit<schema.Dashboard, "panels"> & {
    panels: Array<
      | schema.RowPanel
      | Panel<"bargauge", bars.Options>
      | Panel<"stat", stat.Options>
      | Panel<"state-timeline", timeline.Options, timeline.FieldConfig>
      | Panel<"table", table.Options, schema.TableFieldOptions>
      | Panel<"timeseries", graph.Options, schema.GraphFieldConfig>
    >;
  }
>;
