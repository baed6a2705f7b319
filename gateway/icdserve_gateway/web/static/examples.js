// Invented notes, written for this page.

export const EXAMPLES = [
  {
    id: "example-discharge",
    language: "en",
    setting: "inpatient",
    title: "Discharge summary",
    summary: "Heart failure, diabetes and kidney disease, in four sections",
    sections: [
      {
        key: "admissionSituation",
        text: "74-year-old with five days of worsening shortness of breath and leg swelling. Denies chest pain or fever. Known type 2 diabetes, hypertension and CKD stage 3b. Former smoker. Mother had breast cancer. On arrival, irregular pulse of 118 and crackles at both bases.",
      },
      {
        key: "admissionDiagnosis",
        text: "Acute on chronic systolic heart failure. Paroxysmal atrial fibrillation.",
      },
      {
        key: "dischargeSituation",
        text: "Lost 4.2 kg on intravenous furosemide and returned to sinus rhythm. Chest film showed no pneumonia. Hypokalemia on day two was corrected. Walks the ward on room air; home with review in one week.",
      },
      {
        key: "dischargeDiagnosis",
        text: "1. Acute on chronic systolic heart failure\n2. Paroxysmal atrial fibrillation\n3. Hypertension\n4. Type 2 diabetes with CKD stage 3b\n5. Hypokalemia, resolved",
      },
    ],
  },
  {
    id: "example-clinic",
    language: "en",
    setting: "outpatient",
    title: "Clinic visit",
    summary: "Shorthand, a negation and an uncertain diagnosis",
    sections: [
      {
        text: `Chief complaint: right knee pain for three weeks.

History: 58-year-old with HTN, GERD and hypothyroidism. The pain is worse on stairs, and began without a fall. Denies fever or calf pain. Father had colon cancer.

Exam: BP 132/82. Tender along the medial joint line. Ligaments stable.

Assessment and plan:
1. Primary osteoarthritis of the right knee. Physiotherapy and topical diclofenac.
2. Possible gout. Check uric acid.
3. HTN, well controlled on lisinopril.
4. GERD, continue omeprazole.
5. Hypothyroidism, repeat TSH in six weeks.`,
      },
    ],
  },
  {
    id: "example-chuyuan",
    language: "zh",
    setting: "inpatient",
    title: "出院小结",
    summary: "肺炎合并糖尿病、高血压，按四段填写",
    sections: [
      {
        key: "admissionSituation",
        text: "患者68岁，因“咳嗽、咳痰伴发热4天”入院。既往有2型糖尿病10年、高血压8年，规律服药。否认冠心病、肾结石病史。其父患胃癌。查体：体温38.6℃，右下肺可闻及湿啰音。",
      },
      { key: "admissionDiagnosis", text: "1.社区获得性肺炎 2.2型糖尿病 3.高血压" },
      {
        key: "dischargeSituation",
        text: "经抗感染治疗7天，体温正常，复查胸部CT示病灶明显吸收，未见胸腔积液。腹部超声提示脂肪肝。血糖、血压控制平稳，准予出院。",
      },
      { key: "dischargeDiagnosis", text: "1.社区获得性肺炎\n2.2型糖尿病\n3.高血压\n4.脂肪肝" },
    ],
  },
  {
    id: "example-menzhen",
    language: "zh",
    setting: "outpatient",
    title: "门诊病历",
    summary: "含否定描述和待排诊断",
    sections: [
      {
        text: `主诉：双手关节肿痛半年，加重2周。

现病史：晨僵约1小时，活动后减轻。无发热，无皮疹。体检发现甲状腺结节1年。否认高血压、糖尿病史。

诊断：
1.类风湿性关节炎
2.甲状腺结节
3.骨质疏松待排

处理：完善骨密度检查，2周后复诊。`,
      },
    ],
  },
];
