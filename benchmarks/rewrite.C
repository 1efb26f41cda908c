// Repeat a simulated tree, as ROOT itself would write it, with a given compression and basket size.

#include <TFile.h>
#include <TTree.h>

void rewrite(const char *input, const char *output, Long64_t events, int compression, int basketEvents)
{
   TFile source(input);
   auto *from = source.Get<TTree>("events");
   TFile file(output, "RECREATE", "", compression);
   auto *to = new TTree("events", "events");
   Long64_t entry;
   Int_t mult, Z[200], A[200];
   Float_t px[200], py[200], pz[200];
   from->SetBranchStatus("*", false);
   auto carry = [&](const char *name, void *address, const char *leaves) {
      from->SetBranchStatus(name, true);
      from->SetBranchAddress(name, address);
      to->Branch(name, address, leaves, 64 * basketEvents);
   };
   to->Branch("entry", &entry, "entry/L", 64 * basketEvents);
   carry("mult", &mult, "mult/I"), carry("Z", Z, "Z[mult]/I"), carry("A", A, "A[mult]/I");
   carry("px", px, "px[mult]/F"), carry("py", py, "py[mult]/F"), carry("pz", pz, "pz[mult]/F");
   to->SetAutoFlush(basketEvents);
   for (entry = 0; entry < events; ++entry) {
      from->GetEntry(entry % from->GetEntries());
      to->Fill();
   }
   file.Write();
}
